// Knows nothing of NNAPI. Over and over, it opens a plugin that does, privately, and closes it.
#include <assert.h>
#include <dlfcn.h>
#include <stddef.h>

int main(int count, char** arguments) {
  assert(count == 2);
  for (int i = 0; i < 3; i++) {
    void* plugin = dlopen(arguments[1], RTLD_LAZY | RTLD_LOCAL);
    assert(plugin != NULL && dlsym(NULL, "ANeuralNetworksModel_create") == NULL);
    ((void (*)(void))dlsym(plugin, "work"))();
    assert(dlclose(plugin) == 0);
  }
}

// A host that starts and finalises a Python of its own, and uses the library before and after.
#include "host.h"

#include <dlfcn.h>

int main(int count, char** arguments) {
  assert(count == 2);
  void* python = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
  void (*initialize)(void) = dlsym(python, "Py_Initialize");
  void (*finalize)(void) = dlsym(python, "Py_Finalize");

  initialize();
  ANeuralNetworksCompilation* compilation = compile_sum(3);
  finalize();

  check_sum(compilation, 3);
  ANeuralNetworksModel* model;
  assert(ANeuralNetworksModel_create(&model) == ANEURALNETWORKS_OP_FAILED && model == NULL);
  initialize();
  assert(ANeuralNetworksModel_create(&model) == ANEURALNETWORKS_OP_FAILED);
  ANeuralNetworksCompilation_free(compilation);
}

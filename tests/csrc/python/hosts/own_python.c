// A host that starts and finalises a Python of its own, and uses the library before and after.
#include "host.h"

#include <dlfcn.h>
#include <pthread.h>

static void* call_in_vain(void* unused) {
  ANeuralNetworksModel* model;
  assert(ANeuralNetworksModel_create(&model) == ANEURALNETWORKS_OP_FAILED && model == NULL);
  return unused;
}

int main(int count, char** arguments) {
  assert(count == 2);
  void* python = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
  void (*initialize)(void) = dlsym(python, "Py_Initialize");
  void (*finalize)(void) = dlsym(python, "Py_Finalize");

  initialize();
  ANeuralNetworksCompilation* compilation = compile_sum(3);
  finalize();

  check_sum(compilation, 3);
  call_in_vain(NULL);
  pthread_t straggler;  // Like a daemon thread of a host that is exiting, it is refused quietly.
  assert(pthread_create(&straggler, NULL, call_in_vain, NULL) == 0);
  pthread_join(straggler, NULL);
  initialize();
  call_in_vain(NULL);
  ANeuralNetworksCompilation_free(compilation);
}

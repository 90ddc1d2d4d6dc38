// What unloading.c opens. It returns while the pool's workers are still awake.
#include "host.h"

void work(void) {
  run_example();
  ANeuralNetworksCompilation* compilation = compile_sum(LARGE);
  check_sum(compilation, LARGE);
  ANeuralNetworksCompilation_free(compilation);
}

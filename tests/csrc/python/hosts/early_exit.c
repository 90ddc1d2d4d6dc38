// Returns from main while other threads compile and compute, after so many milliseconds.
#include "host.h"

static void* keep_computing(void* compilation) {
  for (;;) check_sum(compilation, LARGE);
  return NULL;
}

static void* keep_compiling(void* unused) {
  pthread_t thread;
  pthread_create(&thread, NULL, keep_computing, compile_sum(LARGE));
  for (;;) ANeuralNetworksCompilation_free(compile_sum(LARGE));
  return unused;
}

int main(int count, char** arguments) {
  assert(count == 2);
  const int milliseconds = atoi(arguments[1]);
  pthread_t thread;
  pthread_create(&thread, NULL, keep_compiling, NULL);
  usleep(1000 * milliseconds);
  return 7;
}

// Four threads with small stacks make the process's first call at once. They then share one
// compilation, at more shapes than its plan cache holds.
#include "host.h"

#include <sys/param.h>

enum { THREADS = 4, SHAPES = 48, STACK_BYTES = 32 << 10 };

static pthread_barrier_t barrier;
static ANeuralNetworksCompilation* shared;

static void* work(void* number) {
  pthread_barrier_wait(&barrier);
  run_example();
  if (pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD) shared = compile_sum(0);
  pthread_barrier_wait(&barrier);
  for (uint32_t i = 0; i < 2 * SHAPES; i++) {
    check_sum(shared, i % 16 == 0 ? LARGE : 1 + (i + (uintptr_t)number) % SHAPES);
  }
  return NULL;
}

int main(void) {
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, MAX(STACK_BYTES, PTHREAD_STACK_MIN));
  pthread_barrier_init(&barrier, NULL, THREADS);
  pthread_t threads[THREADS];
  for (uintptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], &small_stack, work, (void*)i);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  ANeuralNetworksCompilation_free(shared);
}

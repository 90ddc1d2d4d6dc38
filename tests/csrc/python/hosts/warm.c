// Runs a compiled model while another thread holds the GIL, and counts allocations.
#include "host.h"

#include <dlfcn.h>
#include <semaphore.h>

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);

static _Atomic int allocations;
static sem_t gil_taken;

void* malloc(size_t size) {
  allocations++;
  return __libc_malloc(size);
}

void* calloc(size_t count, size_t size) {
  allocations++;
  return __libc_calloc(count, size);
}

static void* keep_the_gil(void* unused) {
  ((int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Ensure"))();
  sem_post(&gil_taken);
  for (;;) pause();
  return unused;
}

int main(void) {
  ANeuralNetworksCompilation *fixed = compile_sum(LARGE), *flexible = compile_sum(0);
  check_sum(flexible, 5);
  check_sum(flexible, 9);

  pthread_t thread;
  sem_init(&gil_taken, 0, 0);
  pthread_create(&thread, NULL, keep_the_gil, NULL);
  sem_wait(&gil_taken);
  alarm(30);  // A call that enters Python now never returns.
  check_sum(fixed, LARGE);
  check_sum(flexible, 5);
  check_sum(flexible, 9);

  // The output is one of the inputs, and the other input is not aligned.
  static float total[LARGE];
  static _Alignas(float) char ones[1 + sizeof total];
  for (int i = 0; i < LARGE; i++) memcpy(ones + 1 + i * sizeof(float), &(float){1}, sizeof(float));
  ANeuralNetworksExecution* execution = prepare_sum(fixed, LARGE, total, ones + 1, total);
  CHECK(ANeuralNetworksExecution_compute(execution));
  allocations = 0;
  for (int i = 0; i < 9; i++) CHECK(ANeuralNetworksExecution_compute(execution));
  printf("%d allocations, %g %g\n", allocations, total[0], total[LARGE - 1]);
}

// Forks while another thread starts Python, compiles and computes. Each child runs the example.
#include "host.h"

#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

enum { CHILDREN = 20 };

static atomic_bool done;

static void* keep_compiling(void* unused) {
  while (!done) {
    ANeuralNetworksCompilation* compilation = compile_sum(LARGE);
    check_sum(compilation, LARGE);
    ANeuralNetworksCompilation_free(compilation);
  }
  return unused;
}

static void in_child(void (*work)(void*), void* argument) {
  const pid_t child = fork();
  if (child == 0) {
    work(argument);
    exit(EXIT_SUCCESS);
  }
  int status;
  assert(waitpid(child, &status, 0) == child && status == 0);
}

static void compile_anew(void* unused) { (void)unused, run_example(); }

static void use_inherited(void* compilation) {
  check_sum(compilation, LARGE);
  check_sum(compilation, 7);
  in_child(compile_anew, NULL);
}

static void wait_for_lost_thread(void* event) {
  assert(ANeuralNetworksEvent_wait(event) == ANEURALNETWORKS_DEAD_OBJECT);
  ANeuralNetworksEvent_free(event);
}

static void fork_with_execution_in_flight(ANeuralNetworksCompilation* compilation) {
  const int gate = eventfd(0, 0);
  ANeuralNetworksEvent *opened, *computed;
  CHECK(ANeuralNetworksEvent_createFromSyncFenceFd(gate, &opened));
  float one = 1, sum = 0;
  CHECK(ANeuralNetworksExecution_startComputeWithDependencies(
      prepare_sum(compilation, 1, &one, &one, &sum), (const ANeuralNetworksEvent*[]){opened}, 1, 0,
      &computed));
  in_child(wait_for_lost_thread, computed);
  eventfd_write(gate, 1);
  CHECK(ANeuralNetworksEvent_wait(computed));
  assert(sum == 2);
}

int main(void) {
  pthread_t compiler;
  pthread_create(&compiler, NULL, keep_compiling, NULL);
  for (int i = 0; i < CHILDREN - 1; i++) {
    usleep(i == 0 ? 20000 : 300 * i);
    in_child(compile_anew, NULL);
  }
  ANeuralNetworksCompilation* compilation = compile_sum(0);
  check_sum(compilation, LARGE);
  in_child(use_inherited, compilation);
  fork_with_execution_in_flight(compilation);
  done = true;
  pthread_join(compiler, NULL);
}

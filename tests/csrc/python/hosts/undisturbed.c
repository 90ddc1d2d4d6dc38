// Compares the state of the process before and after it uses the library.
#include "host.h"

#include <fenv.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <stdio_ext.h>

#include "kernels_c/float_mode.h"

static char* describe_process(void) {
  char* text;
  size_t size;
  FILE* out = open_memstream(&text, &size);
  fprintf(out, "locale %s\n", setlocale(LC_ALL, NULL));
  for (char** variable = environ; *variable != NULL; variable++) fprintf(out, "%s\n", *variable);

  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  for (int signal = 1; signal <= SIGSYS; signal++) {
    struct sigaction action;
    sigaction(signal, NULL, &action);
    fprintf(out, "signal %d %p %d\n", signal, (void*)action.sa_handler,
            sigismember(&blocked, signal));
  }
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  fprintf(out, "cores %d\n", CPU_COUNT(&cores));
  fprintf(out, "rounding %d, traps %d, flushing %d\n", fegetround(), fegetexcept(),
          nk_flushes_denormals());
  fprintf(out, "stdout buffer %zu\n", __fbufsize(stdout));
  fprintf(out, "descriptors %d\n", count_entries("/proc/self/fd"));
  fclose(out);
  return text;
}

// A joined thread may linger in /proc for a moment.
static bool has_threads(int count) {
  for (int i = 0; i < 1000 && count_entries("/proc/self/task") != count; i++) usleep(1000);
  return count_entries("/proc/self/task") == count;
}

static void be_refused_with_nobody_reading_stderr(void) {
  int ends[2];
  const int original = dup(STDERR_FILENO);
  assert(pipe(ends) == 0);
  dup2(ends[1], STDERR_FILENO);
  close(ends[0]), close(ends[1]);
  const int result = ANeuralNetworksModel_create(NULL);
  dup2(original, STDERR_FILENO);
  close(original);
  assert(result == ANEURALNETWORKS_UNEXPECTED_NULL);
}

int main(void) {
  static char buffer[1000];
  setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  nk_enter_kernel_float_mode(true);
  fesetround(FE_UPWARD);
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  const char* before = describe_process();

  run_example();
  be_refused_with_nobody_reading_stderr();
  const float a[] = {1, 3e38f, 0x1p-149f}, b[] = {1e-10f, 3e38f, 0x1p-149f};
  float sum[3];
  ANeuralNetworksEvent* event;
  ANeuralNetworksExecution* execution = prepare_sum(compile_sum(3), 3, a, b, sum);
  CHECK(ANeuralNetworksExecution_startCompute(execution, &event));
  ANeuralNetworksEvent_free(event);
  CHECK(ANeuralNetworksExecution_compute(execution));
  assert(sum[0] == 1 && sum[1] > 3.4e38f);  // Rounded to nearest, and nothing trapped.
  assert(memcmp(&sum[2], &(float){0x1p-148f}, sizeof(float)) == 0);  // Not flushed.
  assert(has_threads(1));

  const char* after = describe_process();
  if (strcmp(before, after) != 0) fprintf(stderr, "before:\n%safter:\n%s", before, after);
}

// Returns from main while another thread runs a Python script, which writes a byte to its stdin
// after each round of work. After every destructor, flushing the output waits for more rounds.
#include "host.h"

#include <dlfcn.h>
#include <fcntl.h>

static int rounds[2];

static void* run_script(void* script) {
  compile_sum(1);
  ((int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Ensure"))();
  ((int (*)(const char*))dlsym(RTLD_DEFAULT, "PyRun_SimpleString"))(script);
  abort();
}

static void await_rounds(int count) {
  char byte;
  fcntl(rounds[0], F_SETFL, O_NONBLOCK);
  while (read(rounds[0], &byte, 1) == 1) {
  }
  fcntl(rounds[0], F_SETFL, 0);
  while (count-- > 0) assert(read(rounds[0], &byte, 1) == 1);
}

static ssize_t write_slowly(void* unused, const char* text, size_t size) {
  (void)unused;
  await_rounds(2);
  return write(STDOUT_FILENO, text, size);
}

int main(int count, char** arguments) {
  assert(count == 2 && pipe(rounds) == 0 && dup2(rounds[1], STDIN_FILENO) == STDIN_FILENO);
  fputs("flushed", fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly}));
  pthread_t thread;
  pthread_create(&thread, NULL, run_script, arguments[1]);
  await_rounds(1);
  usleep(5000);
  return 7;
}

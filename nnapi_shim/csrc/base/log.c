#include "nnapi_shim/csrc/base/log.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

// Nobody may be reading the host's stderr any more, and SIGPIPE would then end the process.
static void write_unharmed(const struct iovec* pieces, int count) {
  sigset_t broken_pipe, blocked, pending;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &blocked);
  sigpending(&pending);
  if (writev(STDERR_FILENO, pieces, count) < 0 && errno == EPIPE &&
      !sigismember(&pending, SIGPIPE)) {
    sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
  }
  pthread_sigmask(SIG_SETMASK, &blocked, NULL);
}

// One write and no stdio: lines of several threads stay whole, and no lock is held at a fork.
void shim_log(shim_log_level level, const char* text) {
  if (level > shim_setting_log()) return;
  const int host_errno = errno;
  static const char prefix[] = "nnapi-shim: ";
  const struct iovec line[] = {
      {(void*)prefix, sizeof prefix - 1}, {(void*)text, strlen(text)}, {"\n", 1}};
  write_unharmed(line, 3);
  errno = host_errno;
}

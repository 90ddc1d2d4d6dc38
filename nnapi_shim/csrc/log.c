#include "nnapi_shim/csrc/log.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

// One system call and no stdio: lines of several threads stay whole, and no lock is held at a fork.
void shim_log(shim_log_level level, const char* text) {
  if (level > shim_setting_log()) return;
  const int host_errno = errno;
  static const char prefix[] = "nnapi-shim: ";
  const struct iovec line[] = {
      {(void*)prefix, sizeof prefix - 1}, {(void*)text, strlen(text)}, {"\n", 1}};
  if (writev(STDERR_FILENO, line, 3) < 0) errno = host_errno;
}

// Preloaded, it lets `writes_left` calls of pwrite through. The next finds the disk full, or is
// killed half-way.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

int writes_left = -1, kills;

ssize_t pwrite(int file, const void* data, size_t size, off_t offset) {
  if (writes_left-- != 0) return syscall(SYS_pwrite64, file, data, size, offset);
  syscall(SYS_pwrite64, file, data, size / 2, offset);
  if (kills) raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

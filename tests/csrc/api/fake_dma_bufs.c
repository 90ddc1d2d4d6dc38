// Preloaded, this makes each memfd pass for a dma-buf, and prints how it is synchronised.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

int fstatfs(int fd, struct statfs* system) {
  const int result = (int)syscall(SYS_fstatfs, fd, system);
  if (result == 0 && fcntl(fd, F_GET_SEALS) >= 0) system->f_type = DMA_BUF_MAGIC;
  return result;
}

// A buffer is known by its size. Every other request is interrupted, and those for the size in
// BROKEN_SIZE fail.
int ioctl(int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  const struct dma_buf_sync* sync = va_arg(rest, void*);
  va_end(rest);
  if (request != DMA_BUF_IOCTL_SYNC) return (int)syscall(SYS_ioctl, fd, request, sync);
  static int calls;
  struct stat file;
  if (fstat(fd, &file) != 0) return -1;
  if (calls++ % 2 == 0) return errno = EINTR, -1;
  const char* broken = getenv("BROKEN_SIZE");
  if (broken != NULL && atol(broken) == file.st_size) return errno = EIO, -1;
  dprintf(STDOUT_FILENO, "%s %s %ld\n", sync->flags & DMA_BUF_SYNC_END ? "end" : "start",
          sync->flags & DMA_BUF_SYNC_WRITE ? "write" : "read", (long)file.st_size);
  return 0;
}

// Android's shared memory, on memfd. All of it is in this header: there is nothing to link.
#ifndef ANDROID_SHARED_MEMORY_H
#define ANDROID_SHARED_MEMORY_H

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#else
// The C library declares this, and the constants below, only under _GNU_SOURCE. It is too late for
// a header to ask for that.
long syscall(long number, ...);
#endif

enum {
  ASHAREDMEMORY_CREATE_FLAGS_ = 0x1 | 0x2,  // MFD_CLOEXEC | MFD_ALLOW_SEALING
  ASHAREDMEMORY_ADD_SEALS_ = 1033,          // F_ADD_SEALS
  ASHAREDMEMORY_GET_SEALS_ = 1034,          // F_GET_SEALS
  ASHAREDMEMORY_SEAL_SIZE_ = 0x2 | 0x4,     // F_SEAL_SHRINK | F_SEAL_GROW
  ASHAREDMEMORY_SEAL_WRITES_ = 0x10,        // F_SEAL_FUTURE_WRITE
};

// A descriptor for `size` zeroed bytes, to map with mmap and to close; or -1, with errno set. The
// size is fixed. `name` is a label for debugging and may be NULL.
static inline int ASharedMemory_create(const char* name, size_t size) {
  char label[250] = "";  // The longest that memfd takes.
  int fd, error;
  if (size == 0) {
    errno = EINVAL;
    return -1;
  }
  if (name) snprintf(label, sizeof label, "%.249s", name);
  fd = (int)syscall(SYS_memfd_create, label, ASHAREDMEMORY_CREATE_FLAGS_);
  if (fd < 0) return -1;
  if (syscall(SYS_ftruncate, fd, size) == 0 &&
      fcntl(fd, ASHAREDMEMORY_ADD_SEALS_, ASHAREDMEMORY_SEAL_SIZE_) == 0) {
    return fd;
  }
  error = errno;
  close(fd);
  errno = error;
  return -1;
}

// The size in bytes, or 0 if `fd` is not shared memory.
static inline size_t ASharedMemory_getSize(int fd) {
  struct stat status;
  if (fcntl(fd, ASHAREDMEMORY_GET_SEALS_) < 0 || fstat(fd, &status) != 0) return 0;
  return (size_t)status.st_size;
}

// Without PROT_WRITE in `prot`, forbids new writable mappings for good; existing ones stay. Reading
// cannot be forbidden. Returns 0, or -1 with errno set.
static inline int ASharedMemory_setProt(int fd, int prot) {
  const int seals = fcntl(fd, ASHAREDMEMORY_GET_SEALS_);
  if (seals < 0) return -1;
  if (!(prot & PROT_WRITE)) return fcntl(fd, ASHAREDMEMORY_ADD_SEALS_, ASHAREDMEMORY_SEAL_WRITES_);
  if (!(seals & ASHAREDMEMORY_SEAL_WRITES_)) return 0;
  errno = EINVAL;
  return -1;
}

#ifdef __cplusplus
}
#endif

#endif

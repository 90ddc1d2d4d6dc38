// Preloaded into a process, fails one allocation of our libraries: the one that ends the countdown.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);

_Atomic long countdown;

static bool fails(const void* caller) {
  Dl_info library;
  const bool is_ours = countdown > 0 && dladdr(caller, &library) &&
                       strstr(library.dli_fname, "nnapi_shim/lib/") != NULL;
  return is_ours && --countdown == 0;
}

void* malloc(size_t size) {
  return fails(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void* calloc(size_t count, size_t size) {
  return fails(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

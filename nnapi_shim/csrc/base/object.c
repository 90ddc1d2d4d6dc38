#include "nnapi_shim/csrc/base/object.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "nnapi_shim/csrc/base/refusal.h"

void* shim_allocate(size_t size) {
  void* bytes = calloc(1, size > 0 ? size : 1);
  if (bytes == NULL) SHIM_REFUSE(OUT_OF_MEMORY, "no memory for %zu bytes", size);
  return bytes;
}

void* shim_object_create(size_t size, void (*clean_up)(void* object)) {
  shim_object* object = shim_allocate(size);
  if (object == NULL) return NULL;
  atomic_init(&object->references, 1);
  object->clean_up = clean_up;
  return object;
}

void* shim_retain(const void* object) {
  shim_object* counted = (shim_object*)object;
  if (counted != NULL) atomic_fetch_add_explicit(&counted->references, 1, memory_order_relaxed);
  return counted;
}

void shim_release(const void* object) {
  shim_object* counted = (shim_object*)object;
  if (counted == NULL || atomic_fetch_sub(&counted->references, 1) > 1) return;
  counted->clean_up(counted);
  free(counted);
}

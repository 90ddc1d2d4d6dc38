#include "nnapi_shim/csrc/api/shape.h"

#include <stdio.h>
#include <string.h>

#include "nnapi_shim/csrc/base/refusal.h"

int shim_shape_read(uint32_t rank, const uint32_t* sizes, shim_shape* shape) {
  if (rank > SHIM_MAX_RANK) {
    return SHIM_REFUSE(BAD_DATA, "the rank is %u; the limit is %d", rank, SHIM_MAX_RANK);
  }
  *shape = (shim_shape){.rank = rank == 0 ? -1 : (int32_t)rank};
  for (uint32_t i = 0; i < rank; i++) shape->sizes[i] = sizes[i];
  return SHIM_OK;
}

bool shim_shape_is_complete(const shim_shape* declared) {
  return declared->rank >= 0 && shim_shape_bytes(declared, 1) > 0;
}

bool shim_shape_equals(const shim_shape* a, const shim_shape* b) {
  return a->rank == b->rank &&
         (a->rank < 0 || memcmp(a->sizes, b->sizes, a->rank * sizeof *a->sizes) == 0);
}

bool shim_shape_admits(const shim_shape* declared, const shim_shape* actual) {
  for (int32_t i = 0; i < declared->rank; i++) {
    if (declared->sizes[i] != 0 && declared->sizes[i] != actual->sizes[i]) return false;
  }
  return declared->rank < 0 || declared->rank == actual->rank;
}

bool shim_shape_merge(shim_shape* shape, const shim_shape* other) {
  shim_shape merged = shape->rank < 0 ? *other : *shape;
  for (int32_t i = 0; i < other->rank; i++) {
    if (merged.sizes[i] == 0) merged.sizes[i] = other->sizes[i];
  }
  if (!shim_shape_admits(other, &merged)) return false;
  *shape = merged;
  return true;
}

uint64_t shim_shape_bytes(const shim_shape* shape, size_t element_size) {
  uint64_t bytes = element_size;
  for (int32_t i = 0; i < shape->rank; i++) {
    if (__builtin_mul_overflow(bytes, shape->sizes[i], &bytes)) bytes = UINT64_MAX;
  }
  return bytes;
}

shim_shape_string shim_shape_text(const shim_shape* shape) {
  shim_shape_string string;
  char* end = stpcpy(string.text, shape->rank < 0 ? "[..." : "[");
  for (int32_t i = 0; i < shape->rank; i++) {
    end += sprintf(end, i == 0 ? "%u" : ", %u", shape->sizes[i]);
  }
  strcpy(end, "]");
  return string;
}

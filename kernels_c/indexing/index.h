#ifndef NK_INDEXING_INDEX_H
#define NK_INDEXING_INDEX_H

#include "kernels_c/kernel.h"

// An element of an array of signed integers that are `size` bytes long.
NK_INLINE int64_t nk_integer_at(const void* array, int64_t i, int size) {
  if (size == 4) return ((const int32_t*)array)[i];
  if (size == 8) return ((const int64_t*)array)[i];
  return size == 2 ? ((const int16_t*)array)[i] : ((const int8_t*)array)[i];
}

#endif

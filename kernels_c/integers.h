// Lets a kernel be written once for integers of every size. `size` is in bytes, and is meant to be
// a constant where the function is inlined.
#ifndef NK_INTEGERS_H
#define NK_INTEGERS_H

#include "kernels_c/kernel.h"

NK_INLINE int64_t nk_read_integer(const void* array, int64_t i, int size) {
  if (size == 1) return ((const int8_t*)array)[i];
  if (size == 2) return ((const int16_t*)array)[i];
  return size == 4 ? ((const int32_t*)array)[i] : ((const int64_t*)array)[i];
}

// Keeps the low bits of `value`.
NK_INLINE void nk_write_integer(void* array, int64_t i, int size, int64_t value) {
  if (size == 1) ((int8_t*)array)[i] = (int8_t)value;
  if (size == 2) ((int16_t*)array)[i] = (int16_t)value;
  if (size == 4) ((int32_t*)array)[i] = (int32_t)value;
  if (size == 8) ((int64_t*)array)[i] = value;
}

// For arithmetic, where the only integer of one byte is the boolean: any byte but 0 is true.
NK_INLINE int64_t nk_read_number(const void* array, int64_t i, int size) {
  const int64_t value = nk_read_integer(array, i, size);
  return size == 1 ? value != 0 : value;
}

// These wrap around, which signed arithmetic in C may not.
NK_INLINE int64_t nk_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
NK_INLINE int64_t nk_subtract(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }
NK_INLINE int64_t nk_multiply(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }

#endif

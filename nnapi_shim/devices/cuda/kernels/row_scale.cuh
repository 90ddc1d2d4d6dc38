// A row of float32 fits in float16 once it is divided by a power of two, which rounds nothing.
#pragma once

#include "common.cuh"

// The one that brings this magnitude to the top of float16's range.
INLINE float scale_for_halves(float largest) {
  return __uint_as_float(((__float_as_uint(fmaxf(largest, 0x1p-100f)) >> 23) - 14) << 23);
}

INLINE float inverse_of(float power_of_two) {
  return __uint_as_float((254 << 23) - __float_as_uint(power_of_two));
}

// What the kernels of convolutions share: finding a pixel, and making a result of a sum.
//
// The image is HEIGHT x WIDTH x CHANNELS, and windows lie at OUT_HEIGHT x OUT_WIDTH places in it.
// Y_* and X_* describe the window along each axis. A_ZERO and B_ZERO are the zero points of the
// image and the filter.
#pragma once

#include "access.cuh"

#if FLOATS
typedef float sum_type;
#else
typedef int32_t sum_type;
#endif

typedef struct {
  uint32_t image, y, x;
} pixel;

INLINE pixel pixel_of(uint32_t number) {
  const pixel at = {number / OUT_WIDTH / OUT_HEIGHT, number / OUT_WIDTH % OUT_HEIGHT,
                    number % OUT_WIDTH};
  return at;
}

#if FLOATS

INLINE float add_product(float sum, float a, float b) { return fmaf(a, b, sum); }

INLINE float finish(float sum, float bias, float scale) {
  return CLAMPED ? clamp_float(sum + bias, LOW, HIGH) : sum + bias;
}

#else  // Sums wrap around, as on the CPU.

INLINE int32_t add_product(uint32_t sum, uint32_t a, uint32_t b) { return sum + a * b; }

INLINE y_type finish(uint32_t sum, uint32_t bias, float scale) {
#if REQUANTIZED
  return __float2int_rn(fminf(fmaxf((float)(int32_t)(sum + bias) * scale, LOW), HIGH)) + Y_ZERO;
#else
  return sum + bias;
#endif
}

#endif

// The integer arithmetic of TFLite's recurrent layers, written so that loops over it vectorise.
// What may overflow is computed unsigned, and wraps as it does there.
#ifndef NK_RECURRENT_FIXED_POINT_H
#define NK_RECURRENT_FIXED_POINT_H

#include "kernels_c/kernel.h"
#include "kernels_c/recurrent/params.h"

// The size of the stack buffer between a scalar loop and the vectorised one after it.
enum { NK_CHUNK = 64 };

NK_INLINE int32_t nk_bound(int32_t x, int32_t low, int32_t high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

NK_INLINE int32_t nk_saturate_i16(int32_t x) { return nk_bound(x, INT16_MIN, INT16_MAX); }

// a * b / 2^31, rounded half up.
NK_INLINE int32_t nk_high_product(int32_t a, int32_t b) {
  return (int32_t)((uint64_t)((int64_t)a * b + (1 << 30)) >> 31);
}

// x / 2^bits, with halves rounded up or else away from zero.
NK_INLINE int32_t nk_round_shift(int32_t x, int32_t bits, bool halves_up) {
  const int32_t mask = (int32_t)((1u << bits) - 1);
  return (x >> bits) + ((x & mask) > (mask >> 1) + ((x < 0) & !halves_up));
}

NK_INLINE int32_t nk_rescaled(uint32_t x, nk_rescale by) {
  const int32_t product = nk_high_product((int32_t)(x << by.left), by.multiplier);
  return nk_round_shift(product, by.right, by.halves_up);
}

// `rescale(x) + offset` within bounds of 16 bits or fewer. The offset has no more than 17.
NK_INLINE int32_t nk_rescaled_within(uint32_t x, nk_rescale by, int32_t offset, int32_t low,
                                     int32_t high) {
  return nk_bound(nk_rescaled(x, by), low - offset, high - offset) + offset;
}

NK_INLINE void nk_rescale_to_i8(int8_t* output, const uint32_t* x, int count, nk_rescale by,
                                int32_t zero_point) {
  for (int i = 0; i < count; i++) {
    output[i] = (int8_t)nk_rescaled_within(x[i], by, zero_point, INT8_MIN, INT8_MAX);
  }
}

#endif

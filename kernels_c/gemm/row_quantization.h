// How a row of floats is quantised over its own range, by the rule of numerics/dynamic_range.py.
#ifndef NK_GEMM_ROW_QUANTIZATION_H
#define NK_GEMM_ROW_QUANTIZATION_H

#include "kernels_c/reduce/fold.h"

typedef struct {
  float scale, inverse, zero_point;
} row_quantization;

NK_INLINE row_quantization choose_quantization(const float* row, int64_t length, bool asymmetric) {
  const nk_fold least = {.function = NK_REDUCE_MIN}, most = {.function = NK_REDUCE_MAX};
  vf lows = {0}, highs = {0};  // The range includes zero, as do the lanes beyond the row.
  NK_EACH_VECTOR(0, length, {
    const vf x = vf_read(row + i, n);
    lows = nk_fold_combine(least, lows, x);
    highs = nk_fold_combine(most, highs, x);
  });
  const float low = nk_fold_lanes(least, lows)[0], high = nk_fold_lanes(most, highs)[0];
  const float steps = asymmetric ? 255 : 127;
  const float span = low == high ? steps : asymmetric ? high - low : high > -low ? high : -low;
  const float inverse = steps / span;
  // The bound is for NaN, which an infinite range gives.
  const int32_t lowest = vi_round(vf_max(vf_splat(low * inverse), vf_splat(-255)))[0];
  return (row_quantization){span / steps, inverse, asymmetric ? (float)(-128 - lowest) : 0};
}

NK_INLINE vi quantize(vf x, row_quantization q) {
  const vf least = vf_splat(-128 - q.zero_point), most = vf_splat(127 - q.zero_point);
  return vi_round(vf_min(vf_max(x * q.inverse, least), most)) + (int32_t)q.zero_point;
}

#endif

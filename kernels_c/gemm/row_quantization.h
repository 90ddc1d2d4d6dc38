// How a row of floats is quantised over its own range, by the rule of numerics/dynamic_range.py.
#ifndef NK_GEMM_ROW_QUANTIZATION_H
#define NK_GEMM_ROW_QUANTIZATION_H

#include "kernels_c/reduce/fold.h"

typedef struct {
  float scale, inverse, zero_point;
} row_quantization;

// By lane. They start at zero, which every range includes.
typedef struct {
  vf lows, highs;
} extremes;

NK_INLINE extremes widen_extremes(extremes e, const float* values, int64_t count) {
  int64_t done = 0;
  if (count >= NK_FOLD_WIDTH * NK_LANES) {
    extremes each[NK_FOLD_WIDTH] = {0};
    for (; done + NK_FOLD_WIDTH * NK_LANES <= count; done += NK_FOLD_WIDTH * NK_LANES) {
      NK_UNROLL for (int k = 0; k < NK_FOLD_WIDTH; k++) {
        const vf x = vf_load(values + done + k * NK_LANES);
        each[k] = (extremes){vf_min(x, each[k].lows), vf_max(x, each[k].highs)};
      }
    }
    NK_UNROLL for (int k = 0; k < NK_FOLD_WIDTH; k++) {
      e = (extremes){vf_min(each[k].lows, e.lows), vf_max(each[k].highs, e.highs)};
    }
  }
  NK_EACH_VECTOR(done, count, {
    const vf x = vf_read(values + i, n);
    e = (extremes){vf_min(x, e.lows), vf_max(x, e.highs)};
  });
  return e;
}

NK_INLINE float lowest_of(extremes e) {
  return nk_fold_lanes((nk_fold){.function = NK_REDUCE_MIN}, e.lows)[0];
}

NK_INLINE float highest_of(extremes e) {
  return nk_fold_lanes((nk_fold){.function = NK_REDUCE_MAX}, e.highs)[0];
}

NK_INLINE row_quantization choose_quantization(const float* row, int64_t length, bool asymmetric) {
  const extremes found = widen_extremes((extremes){0}, row, length);
  const float low = lowest_of(found), high = highest_of(found);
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

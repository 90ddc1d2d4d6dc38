// How a row of floats is quantised over its own range.
#ifndef NK_ROW_QUANTIZATION_H
#define NK_ROW_QUANTIZATION_H

#include "kernels_c/reduce/fold.h"

typedef struct {
  float scale, inverse, zero_point, lowest;
} row_quantization;

// Each precision here is TFLite's, so that a value near a tie rounds the same way.
NK_INLINE row_quantization choose_quantization(const float* row, int64_t length, bool asymmetric) {
  const vf zero = {0};
  const float low =
      vf_min(nk_fold_run((nk_fold){NK_REDUCE_MIN, false, row, 0}, 0, length), zero)[0];
  const float high =
      vf_max(nk_fold_run((nk_fold){NK_REDUCE_MAX, false, row, 0}, 0, length), zero)[0];
  if (low == high) return (row_quantization){1, 1, 0, 0};
  if (!asymmetric) {
    const float reach = high > -low ? high : -low;
    return (row_quantization){reach / 127, 127 / reach, 0, -127};
  }
  const double step = ((double)high - low) / 255;
  const bool from_low = 128 - low / step < 127 + high / step;
  const double exact = from_low ? -128 - low / step : 127 - high / step;
  // Rounds half away from zero, without a call. NaN, from an infinite range, becomes -128.
  const double bounded = exact > -128 ? (exact < 127 ? exact : 127) : -128;
  const int32_t whole = (int32_t)bounded, zero_point = whole + (int32_t)(2 * (bounded - whole));
  return (row_quantization){(float)step, 1 / (float)step, (float)zero_point, -128};
}

NK_INLINE vi quantize(vf x, row_quantization q) {
  x = vf_min(vf_max(q.zero_point + x * q.inverse, vf_splat(q.lowest)), vf_splat(127));
  return vi_round_away(x);
}

#endif

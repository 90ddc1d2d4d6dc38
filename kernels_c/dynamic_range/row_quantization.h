// How a row of floats is quantised over its own range.
#ifndef NK_ROW_QUANTIZATION_H
#define NK_ROW_QUANTIZATION_H

#include "kernels_c/reduce/fold.h"

typedef struct {
  float scale, inverse, zero_point, lowest;
} row_quantization;

// Each precision here is TFLite's, so that a value near a tie rounds the same way.
NK_INLINE row_quantization choose_quantization(const float* row, int64_t length, bool asymmetric) {
  const nk_fold least = {.function = NK_REDUCE_MIN}, most = {.function = NK_REDUCE_MAX};
  vf lows = {0}, highs = {0};  // The range includes zero, as do the lanes beyond the row.
  NK_EACH_VECTOR(0, length, {
    const vf x = vf_read(row + i, n);
    lows = nk_fold_combine(least, lows, x);
    highs = nk_fold_combine(most, highs, x);
  });
  const float low = nk_fold_lanes(least, lows)[0], high = nk_fold_lanes(most, highs)[0];
  if (low == high) return (row_quantization){1, 1, 0, 0};
  if (!asymmetric) {
    const float reach = high > -low ? high : -low;
    return (row_quantization){reach / 127, 127 / reach, 0, -127};
  }
  const double step = (double)(high - low) / 255;
  const bool from_low = 128 - low / step < 127 + high / step;
  const double exact = from_low ? -128 - low / step : 127 - high / step;
  // Rounds half away from zero, without a call. NaN, from an infinite range, becomes -128.
  const double bounded = exact > -128 ? (exact < 127 ? exact : 127) : -128;
  const int32_t whole = (int32_t)bounded, zero_point = whole + (int32_t)(2 * (bounded - whole));
  return (row_quantization){(float)step, 1 / (float)step, (float)zero_point, -128};
}

NK_INLINE vi quantize(vf x, row_quantization q) {
  const vf least = vf_splat(q.lowest - q.zero_point), most = vf_splat(127 - q.zero_point);
  return vi_round_away(vf_min(vf_max(x * q.inverse, least), most)) + (int32_t)q.zero_point;
}

NK_INLINE row_quantization quantize_row(const float* row, int64_t length, bool asymmetric,
                                        int8_t* to) {
  const row_quantization q = choose_quantization(row, length, asymmetric);
  NK_WRITE_BYTES(to, 0, length, quantize(vf_read(row + i, n), q));
  return q;
}

// The real product of a quantised row and weights, from the sums of their stored values.
NK_INLINE vf dequantize(vi sums, float scale, int32_t zero_point, vi weight_sums, vf weight_scales,
                        vf bias) {
  return vf_from_vi(sums - zero_point * weight_sums) * (scale * weight_scales) + bias;
}

#endif

// How a row of floats is quantised over its own range.
#ifndef NK_ROW_QUANTIZATION_H
#define NK_ROW_QUANTIZATION_H

#include <math.h>

#include "kernels_c/simd/simd.h"

typedef struct {
  float scale, inverse, zero_point, lowest;
} row_quantization;

// Each precision here is TFLite's, so that a value near a tie rounds the same way.
static inline row_quantization choose_quantization(const float* row, int64_t length,
                                                   bool asymmetric) {
  vf lows = {0}, highs = {0};
  for (int64_t i = 0; i < length; i += NK_LANES) {
    const vf x = vf_load_n(row + i, (int)nk_min(length - i, NK_LANES));
    lows = vf_min(x, lows);
    highs = vf_max(x, highs);
  }
  float low = 0, high = 0;
  for (int lane = 0; lane < NK_LANES; lane++) {
    low = lows[lane] < low ? lows[lane] : low;
    high = highs[lane] > high ? highs[lane] : high;
  }
  if (low == high) return (row_quantization){1, 1, 0, 0};
  if (!asymmetric) {
    const float reach = high > -low ? high : -low;
    return (row_quantization){reach / 127, 127 / reach, 0, -127};
  }
  const double step = ((double)high - low) / 255;
  const bool from_low = 128 - low / step < 127 + high / step;
  const double zero = round(from_low ? -128 - low / step : 127 - high / step);
  return (row_quantization){(float)step, 1 / (float)step, (float)fmin(fmax(zero, -128), 127), -128};
}

// Rounds half away from zero.
NK_INLINE vi quantize(vf x, row_quantization q) {
  x = vf_min(vf_max(q.zero_point + x * q.inverse, vf_splat(q.lowest)), vf_splat(127));
  const vi whole = __builtin_convertvector(x, vi);
  return whole + __builtin_convertvector(2 * (x - vf_from_vi(whole)), vi);
}

#endif

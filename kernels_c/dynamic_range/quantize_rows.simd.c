#include <math.h>

#include "kernels_c/dynamic_range/params.h"
#include "kernels_c/simd/simd.h"

typedef struct {
  float scale, inverse, zero_point, lowest;
} row_quantization;

// Each precision here is TFLite's, so that a value near a tie rounds the same way.
static row_quantization choose_quantization(const float* row, const nk_quantize_rows_params* p) {
  vf lows = {0}, highs = {0};
  for (int64_t i = 0; i < p->length; i += NK_LANES) {
    const vf x = vf_load_n(row + i, (int)nk_min(p->length - i, NK_LANES));
    lows = vf_min(x, lows);
    highs = vf_max(x, highs);
  }
  float low = 0, high = 0;
  for (int lane = 0; lane < NK_LANES; lane++) {
    low = lows[lane] < low ? lows[lane] : low;
    high = highs[lane] > high ? highs[lane] : high;
  }
  if (low == high) return (row_quantization){1, 1, 0, 0};
  if (!p->asymmetric) {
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

NK_KERNEL(quantize_rows, nk_quantize_rows_params) {
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const float* input = (const float*)args[0] + row * p->length;
    int8_t* output = (int8_t*)args[1] + row * p->length;
    const row_quantization q = choose_quantization(input, p);
    for (int64_t i = 0; i < p->length; i += NK_LANES) {
      const int n = (int)nk_min(p->length - i, NK_LANES);
      vi_store_i8_n(output + i, quantize(vf_load_n(input + i, n), q), n);
    }
    ((float*)args[2])[row] = q.scale;
    ((int32_t*)args[3])[row] = (int32_t)q.zero_point;
  }
  return NK_STATUS_OK;
}

NK_KERNEL(round_rows, nk_quantize_rows_params) {
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const float* input = (const float*)args[0] + row * p->length;
    float* output = (float*)args[1] + row * p->length;
    const row_quantization q = choose_quantization(input, p);
    for (int64_t i = 0; i < p->length; i += NK_LANES) {
      const int n = (int)nk_min(p->length - i, NK_LANES);
      const vf stored = vf_from_vi(quantize(vf_load_n(input + i, n), q));
      vf_store_n(output + i, (stored - q.zero_point) * q.scale, n);
    }
  }
  return NK_STATUS_OK;
}

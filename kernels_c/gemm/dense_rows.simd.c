// Dense layers of a few rows, in one call. A small one takes less time to multiply than a GEMM and
// the kernels around it take to start, and a large one is best read as bytes.
#include "kernels_c/dynamic_range/row_quantization.h"
#include "kernels_c/gemm/formats.h"
#include "kernels_c/gemm/panels.h"

#if defined(NK_BUILD_AVX2) || defined(NK_BUILD_AVX512)

enum { ARG_INPUT, ARG_FILTER, ARG_SCALES, ARG_WEIGHT_SUMS, ARG_BIAS, ARG_OUTPUT, ARG_STAGED };
enum { VECTORS = NK_ROW_PANEL / NK_LANES };

// Adds the products of four int8 inputs and each lane's four weights.
NK_INLINE vi add_products(vi sums, vi inputs, vi weights) {
#if defined(NK_BUILD_AVX512)
  return vi_dot(sums, inputs ^ (int32_t)0x80808080, weights);
#else
  // This product of bytes saturates. With the input's sign moved to the weight, a pair is at most
  // 2 * 128 * 127.
  const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)inputs),
                                             _mm256_sign_epi8((__m256i)weights, (__m256i)inputs));
  return vi_dot(sums, (vi)pairs, vi_splat(0x00010001));
#endif
}

#if defined(NK_BUILD_AVX2)
// Likewise for eight inputs and weights of half a byte, which are too small to saturate.
NK_INLINE vi add_narrow_products(vi sums, const int32_t* inputs, vi weights) {
  const vi low = weights & 0x0F0F0F0F, high = (weights >> 4) & 0x0F0F0F0F;
  const __m256i first = _mm256_maddubs_epi16((__m256i)low, (__m256i)vi_splat(inputs[0]));
  const __m256i second = _mm256_maddubs_epi16((__m256i)high, (__m256i)vi_splat(inputs[1]));
  return vi_dot(sums, (vi)_mm256_add_epi16(first, second), vi_splat(0x00010001));
}
#endif

// One row, and the outputs from `first` on.
typedef struct {
  const int8_t* inputs;
  row_quantization quantization;
  int64_t row, first;
  int32_t excess;  // What narrow weights add to each sum, by being stored plus 8.
} place;

NK_INLINE void finish(const nk_dense_rows_params* p, void* const* args, place at, int64_t channel,
                      vi sums, int n, bool dynamic) {
  const vf scales = vf_read((const float*)args[ARG_SCALES] + channel, n);
  const vf low = vf_splat(p->low), high = vf_splat(p->high);
  const int64_t index = at.row * p->outputs + channel;
  if (dynamic) {
    const vi weight_sums = vi_read((const int32_t*)args[ARG_WEIGHT_SUMS] + channel, n);
    const vf real =
        dequantize(sums, at.quantization.scale, (int32_t)at.quantization.zero_point, weight_sums,
                   scales, vf_read((const float*)args[ARG_BIAS] + channel, n));
    vf_write((float*)args[ARG_OUTPUT] + index, vf_clamp(real, low, high), n);
  } else {
    const vi steps = vi_round(vf_clamp(vf_from_vi(sums) * scales, low, high));
    vi_write_i8((int8_t*)args[ARG_OUTPUT] + index, steps + p->zero_point, n);
  }
}

NK_INLINE void multiply_panel(const nk_dense_rows_params* p, void* const* args, place at,
                              const int vectors, bool dynamic, bool narrow) {
  const int depth = narrow ? 8 : 4;
  const int64_t words = nk_ceil_div(p->inputs, depth);
  const int32_t* line = (const int32_t*)args[ARG_FILTER] + at.first * (1 + words);
  vi sums[VECTORS];
  NK_UNROLL for (int v = 0; v < vectors; v++) sums[v] = vi_load(line + v * NK_LANES);
  for (int64_t k = 0; k < words; k++) {
    int32_t inputs[2];
    memcpy(inputs, at.inputs + depth * k, depth);
    line += vectors * NK_LANES;
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      const vi weights = vi_load(line + v * NK_LANES);
#if defined(NK_BUILD_AVX2)
      if (narrow) sums[v] = add_narrow_products(sums[v], inputs, weights);
#endif
      if (!narrow) sums[v] = add_products(sums[v], vi_splat(inputs[0]), weights);
    }
  }
  NK_UNROLL for (int v = 0; v < vectors; v++) {
    const int64_t channel = at.first + v * NK_LANES, left = p->outputs - channel;
    if (narrow) sums[v] -= at.excess;
    if (v + 1 < vectors || left >= NK_LANES) {
      finish(p, args, at, channel, sums[v], NK_LANES, dynamic);
    } else {
      finish(p, args, at, channel, sums[v], (int)left, dynamic);
    }
  }
}

// A row that may be read in whole words.
NK_INLINE place stage(const nk_dense_rows_params* p, void* const* args, int64_t row, bool dynamic) {
  int8_t* staged = (int8_t*)args[ARG_STAGED] + row * p->inputs;
  place at = {.inputs = staged, .row = row};
  if (dynamic) {
    const float* input = (const float*)args[ARG_INPUT] + row * p->inputs;
    at.quantization = quantize_row(input, p->inputs, staged);
  } else {
    at.inputs = (const int8_t*)args[ARG_INPUT] + row * p->inputs;
    if (p->inputs % 4 != 0) at.inputs = memcpy(staged, at.inputs, (size_t)p->inputs);
  }
  return at;
}

NK_INLINE int32_t sum_of(const int8_t* values, int64_t count) {
  int32_t sum = 0;
  for (int64_t i = 0; i < count; i++) sum += values[i];
  return sum;
}

NK_INLINE nk_status multiply(nk_dense_rows_params p, void* const* given, nk_range range,
                             bool dynamic, bool narrow) {
  void* args[ARG_STAGED + 1];
  memcpy(args, given, sizeof args);  // No store can change a copy.
  place rows[NK_MAX_DENSE_ROWS];
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    rows[row] = stage(&p, args, row, dynamic);
    if (narrow) rows[row].excess = 8 * sum_of(rows[row].inputs, p.inputs);
  }
  for (int64_t first = range.channel_begin; first < range.channel_end; first += NK_ROW_PANEL) {
    const int64_t vectors = nk_min(nk_ceil_div(p.outputs - first, NK_LANES), VECTORS);
    for (int64_t row = range.row_begin; row < range.row_end; row++) {
      rows[row].first = first;
      NK_UNROLL for (int count = VECTORS; count > 0; count--) {
        if (count == vectors) multiply_panel(&p, args, rows[row], count, dynamic, narrow);
      }
    }
  }
  return NK_STATUS_OK;
}

NK_TILED_KERNEL(dense_rows_i8, nk_dense_rows_params, NK_MAX_DENSE_ROWS, NK_ROW_PANEL) {
  return multiply(*p, args, range, false, false);
}

NK_TILED_KERNEL(dense_rows_dynamic, nk_dense_rows_params, NK_MAX_DENSE_ROWS, NK_ROW_PANEL) {
  return multiply(*p, args, range, true, false);
}

#if defined(NK_BUILD_AVX2)
NK_TILED_KERNEL(dense_rows_dynamic_i4, nk_dense_rows_params, NK_MAX_DENSE_ROWS, NK_ROW_PANEL) {
  return multiply(*p, args, range, true, true);
}
#endif

#endif

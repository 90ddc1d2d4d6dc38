#include "kernels_c/peak/params.h"
#include "kernels_c/simd/dot.h"

// Enough independent sums to hide any core's latency, and few enough to stay in registers.
enum { SUMS = 12 };

NK_INLINE void report(nk_peak_result* result, int64_t work, const vi sums[SUMS]) {
  vi all = {0};
  NK_UNROLL for (int i = 0; i < SUMS; i++) all ^= sums[i];
  NK_KEEP_IN_REGISTER(all);
  *result = (nk_peak_result){work, all[0]};
}

NK_INLINE void multiply(void* const* args, nk_range range, bool in_float) {
  vi sums[SUMS], factor = vi_load(args[0]);
  NK_UNROLL for (int i = 0; i < SUMS; i++) sums[i] = vi_load((const int32_t*)args[0] + i);
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    NK_UNROLL for (int i = 0; i < SUMS; i++) {
      NK_KEEP_IN_REGISTER(factor);  // So that no product is reused.
      sums[i] = in_float ? (vi)vf_fma((vf)factor, (vf)factor, (vf)sums[i])
                         : vi_dot(sums[i], factor, factor);
    }
  }
  const int64_t each = SUMS * NK_LANES * (in_float ? 1 : NK_DOT_DEPTH);
  report(args[1], (range.row_end - range.row_begin) * each, sums);
}

NK_KERNEL(peak_f32, nk_peak_params) {
  multiply(args, range, true);
  return NK_STATUS_OK;
}

NK_KERNEL(peak_i8, nk_peak_params) {
  multiply(args, range, false);
  return NK_STATUS_OK;
}

NK_KERNEL(peak_read, nk_peak_params) {
  enum { VECTORS = NK_PEAK_BLOCK / sizeof(vi) };
  const int32_t *begin = args[0], *end = begin + p->size / sizeof *begin;
  vi sums[SUMS] = {0};
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    for (const int32_t* block = begin; block < end; block += VECTORS * NK_LANES) {
      _Pragma("GCC unroll 64") for (int i = 0; i < VECTORS; i++) {
        sums[i % 4] = vi_add(sums[i % 4], vi_load(block + i * NK_LANES));
      }
    }
  }
  report(args[1], (range.row_end - range.row_begin) * p->size, sums);
  return NK_STATUS_OK;
}

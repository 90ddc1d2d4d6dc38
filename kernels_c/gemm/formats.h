// Writing int8 values in the formats of params.h.
#ifndef NK_GEMM_FORMATS_H
#define NK_GEMM_FORMATS_H

#include "kernels_c/gemm/params.h"
#include "kernels_c/simd/dot.h"

NK_INLINE int64_t nk_format_size(nk_format format) {
  return format == NK_FORMAT_INT8 ? 1 : format == NK_FORMAT_OPERAND ? sizeof(nk_operand) : 4;
}

NK_INLINE int64_t nk_whole_vectors(int64_t count) {
  return nk_ceil_div(count, NK_LANES) * NK_LANES;
}

NK_INLINE int64_t nk_offset(nk_strides strides, int64_t y, int64_t x) {
  return y * strides.row_stride + x * strides.pixel_stride;
}

// The nearest whole number, for |x| < 2^22.
NK_INLINE vf vf_whole(vf x) {
#if defined(NK_BUILD_AVX2)
  return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(NK_BUILD_NEON)
  return vrndnq_f32(x);
#else
  return (x + 0x1.8p23f) - 0x1.8p23f;
#endif
}

// `steps` are counted from the zero point.
NK_INLINE void nk_store_steps(char* to, vi steps, int n, nk_format format, int32_t zero_point) {
  if (format == NK_FORMAT_INT8) {
    vi_store_i8_n((int8_t*)to, steps + zero_point, n);
  } else if (format == NK_FORMAT_OPERAND) {
    vi_store_operands_n((nk_operand*)to, steps + nk_operand_zero(zero_point), n);
  } else {
    vf_store_n((float*)to, vf_from_vi(steps), n);
  }
}

#endif

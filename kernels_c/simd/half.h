// Between float32 and float16, whose subnormal numbers are kept.
#ifndef NK_SIMD_HALF_H
#define NK_SIMD_HALF_H

#include "kernels_c/simd/lanes.h"

#if defined(NK_BUILD_AVX512)
NK_INLINE vf vf_from_halves(nk_words x) { return _mm512_cvtph_ps((__m256i)x); }
NK_INLINE nk_words vf_to_halves(vf x) {
  return (nk_words)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
}
#elif defined(NK_BUILD_AVX2)
NK_INLINE vf vf_from_halves(nk_words x) { return _mm256_cvtph_ps((__m128i)x); }
NK_INLINE nk_words vf_to_halves(vf x) {
  return (nk_words)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
}
#elif defined(NK_BUILD_NEON)
NK_INLINE vf vf_from_halves(nk_words x) { return vcvt_f32_f16((float16x4_t)x); }
NK_INLINE nk_words vf_to_halves(vf x) { return (nk_words)vcvt_f16_f32(x); }
#else
#define NK_EXTRA_BITS 13           // Of float32's fraction.
#define NK_EXTRA_BIAS (112 << 23)  // Of float32's exponent.
#define NK_HALF_INFINITY 0x7C00
#define NK_HALF_NAN 0x7E00
#define NK_HALF_MIN_NORMAL 0x0400

NK_INLINE vf vf_from_halves(nk_words x) {
  const vi bits = __builtin_convertvector(x, vi), size = bits & 0x7FFF;
  const vi normal =
      (size << NK_EXTRA_BITS) + NK_EXTRA_BIAS + ((size >= NK_HALF_INFINITY) & NK_EXTRA_BIAS);
  const vf y = vf_select(size < NK_HALF_MIN_NORMAL, vf_from_vi(size) * 0x1p-24f, (vf)normal);
  return vf_with_sign(y, (vf)(bits != size));
}

NK_INLINE nk_words vf_to_halves(vf x) {
  const vf size = vf_min(vf_abs(x), vf_splat(0x1p16f));
  // Just under half a unit, or half if that makes the result even. A carry raises the exponent.
  const vi rounding = 0xFFF + ((vi)size >> NK_EXTRA_BITS & 1);
  const vi normal = ((vi)size - NK_EXTRA_BIAS + rounding) >> NK_EXTRA_BITS;
  const vi subnormal = vi_round(vf_min(size, vf_splat(0x1p-14f)) * 0x1p24f);
  const vi y =
      vi_select(x == x, vi_select(size < 0x1p-14f, subnormal, normal), vi_splat(NK_HALF_NAN));
  return __builtin_convertvector(y | ((vi)x >> 16 & 0x8000), nk_words);
}
#endif

NK_INLINE vf vf_load_halves(const uint16_t* from) {
  nk_words x;
  memcpy(&x, from, sizeof x);
  return vf_from_halves(x);
}

#endif

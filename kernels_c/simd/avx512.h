// Part of simd.h: AVX-512 F, BW, DQ, VL and VNNI.
#include <immintrin.h>

NK_INLINE __mmask16 nk_first_lanes(int n) { return (__mmask16)((1u << n) - 1); }

NK_INLINE vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
NK_INLINE vf vf_min(vf a, vf b) { return _mm512_min_ps(a, b); }
NK_INLINE vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
NK_INLINE vi vi_min(vi a, vi b) { return (vi)_mm512_min_epi32((__m512i)a, (__m512i)b); }
NK_INLINE vi vi_max(vi a, vi b) { return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b); }
NK_INLINE vf vf_sqrt(vf x) { return _mm512_sqrt_ps(x); }
NK_INLINE vi vi_round(vf x) { return (vi)_mm512_cvtps_epi32(x); }

NK_INLINE vf vf_load_n(const float* from, int n) {
  return _mm512_maskz_loadu_ps(nk_first_lanes(n), from);
}

NK_INLINE void vf_store_n(float* to, vf x, int n) {
  _mm512_mask_storeu_ps(to, nk_first_lanes(n), x);
}

NK_INLINE vi vi_load_i8(const int8_t* from) {
  return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i*)from));
}

NK_INLINE vi vi_load_i8_n(const int8_t* from, int n) {
  return (vi)_mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(nk_first_lanes(n), from));
}

NK_INLINE void vi_store_i8(int8_t* to, vi x) {
  _mm_storeu_si128((__m128i*)to, _mm512_cvtsepi32_epi8((__m512i)x));
}

NK_INLINE void vi_store_i8_n(int8_t* to, vi x, int n) {
  _mm_mask_storeu_epi8(to, nk_first_lanes(n), _mm512_cvtsepi32_epi8((__m512i)x));
}

// Part of simd.h: AVX2 with FMA.
#include <immintrin.h>

NK_INLINE vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
NK_INLINE vf vf_min(vf a, vf b) { return _mm256_min_ps(a, b); }
NK_INLINE vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
NK_INLINE vi vi_min(vi a, vi b) { return (vi)_mm256_min_epi32((__m256i)a, (__m256i)b); }
NK_INLINE vi vi_max(vi a, vi b) { return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b); }
NK_INLINE vf vf_sqrt(vf x) { return _mm256_sqrt_ps(x); }
NK_INLINE vi vi_round(vf x) { return (vi)_mm256_cvtps_epi32(x); }

NK_INLINE vf vf_load_n(const float* from, int n) {
  return _mm256_maskload_ps(from, (__m256i)((vi){0, 1, 2, 3, 4, 5, 6, 7} < n));
}

// In pieces, because a masked store is microcoded on AMD.
NK_INLINE void vf_store_n(float* to, vf x, int n) {
  if (n == NK_LANES) {
    vf_store(to, x);
    return;
  }
  __m128 rest = _mm256_castps256_ps128(x);
  if (n & 4) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(x, 1);
  }
  if (n & 2) {
    memcpy(to + (n & 4), &rest, 2 * sizeof *to);
    rest = _mm_movehl_ps(rest, rest);
  }
  if (n & 1) memcpy(to + (n & 6), &rest, sizeof *to);
}

NK_INLINE vi vi_load_i8(const int8_t* from) {
  return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i*)from));
}

NK_INLINE vi vi_load_i8_n(const int8_t* from, int n) {
  if (n == NK_LANES) return vi_load_i8(from);
  uint32_t four = 0;
  uint16_t two = 0;
  if (n & 4) memcpy(&four, from, sizeof four);
  if (n & 2) memcpy(&two, from + (n & 4), sizeof two);
  const uint64_t one = n & 1 ? (uint8_t)from[n & 6] : 0;
  const uint64_t bytes = four | (uint64_t)two << 8 * (n & 4) | one << 8 * (n & 6);
  return (vi)_mm256_cvtepi8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
}

NK_INLINE void vi_store_i8_n(int8_t* to, vi x, int n) {
  const __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
  uint64_t bytes = (uint64_t)_mm_cvtsi128_si64(_mm_packs_epi16(words, words));
  NK_UNROLL for (int piece = NK_LANES; piece > 0; piece /= 2) {
    if (!(n & piece)) continue;
    memcpy(to, &bytes, piece);
    if (piece == NK_LANES) return;
    to += piece;
    bytes >>= 8 * piece;
  }
}

NK_INLINE void vi_store_i8(int8_t* to, vi x) { vi_store_i8_n(to, x, NK_LANES); }

// Exact products of 8-bit numbers, NK_DOT_DEPTH of them to a lane.
//
// An activation enters a product as an operand, and a filter element as a weight. With VNNI both
// are bytes, the operand unsigned, and zero points must be corrected for. Elsewhere both are 16
// bits wide with their zero points taken off: AVX2's product of bytes would saturate.
#ifndef NK_DOT_H
#define NK_DOT_H

#include "kernels_c/simd/simd.h"

typedef uint32_t nk_wrapping __attribute__((vector_size(sizeof(vi))));

// Sums wrap around: one may overflow on its way to a total that does not.
NK_INLINE vi vi_add(vi a, vi b) { return (vi)((nk_wrapping)a + (nk_wrapping)b); }
NK_INLINE vi vi_sub(vi a, vi b) { return (vi)((nk_wrapping)a - (nk_wrapping)b); }

// Each branch defines:
//   nk_operand_zero(zero_point)      the operand that stands for zero
//   vi_dot(sums, operands, weights)
//   vi_store_operands_n(to, x, n)    for values that an operand can hold
//   nk_sum_operands(from, count)
// The x86 products are assembly because GCC copies an intrinsic's sums between registers.
#if defined(NK_BUILD_AVX512)
#define NK_DOT_DEPTH 4
typedef uint8_t nk_operand;

NK_INLINE int32_t nk_operand_zero(int32_t zero_point) { return zero_point + 128; }

NK_INLINE vi vi_dot(vi sums, vi operands, vi weights) {
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(operands), "v"(weights));
  return sums;
}

NK_INLINE void vi_store_operands_n(nk_operand* to, vi x, int n) {
  _mm_mask_storeu_epi8(to, nk_first_lanes(n), _mm512_cvtepi32_epi8((__m512i)x));
}

NK_INLINE uint32_t nk_sum_operands(const nk_operand* from, int64_t count) {
  __m512i sums = _mm512_setzero_si512();
  for (int64_t i = 0; i < count; i += sizeof sums) {
    const __mmask64 inside = count - i < 64 ? (1ull << (count - i)) - 1 : ~0ull;
    const __m512i bytes = _mm512_maskz_loadu_epi8(inside, from + i);
    sums = _mm512_add_epi64(sums, _mm512_sad_epu8(bytes, _mm512_setzero_si512()));
  }
  return (uint32_t)_mm512_reduce_add_epi64(sums);
}

#else
#define NK_DOT_DEPTH 2
typedef int16_t nk_operand;

NK_INLINE int32_t nk_operand_zero(__attribute__((unused)) int32_t zero_point) { return 0; }

// Weights that were stored as bytes.
NK_INLINE vi vi_widen_weights(const int8_t* from) {
#if defined(NK_BUILD_AVX2)
  return (vi)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i*)from));
#else
  int16_t wide[2 * NK_LANES];
  for (int i = 0; i < 2 * NK_LANES; i++) wide[i] = from[i];
  return vi_load((const int32_t*)wide);
#endif
}

NK_INLINE vi vi_dot(vi sums, vi operands, vi weights) {
#if defined(NK_BUILD_AVX2)
  vi products;
  __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
          : "+x"(sums), "=&x"(products)
          : "x"(operands), "x"(weights));
  return sums;
#else
  const vi low =
      ((vi)((nk_wrapping)operands << 16) >> 16) * ((vi)((nk_wrapping)weights << 16) >> 16);
  return vi_add(sums, low + (operands >> 16) * (weights >> 16));
#endif
}

NK_INLINE void vi_store_operands_n(nk_operand* to, vi x, int n) {
#if defined(NK_BUILD_AVX2)
  const __m128i narrow =
      _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
#else
  typedef nk_operand operands __attribute__((vector_size(NK_LANES * sizeof(nk_operand))));
  const operands narrow = __builtin_convertvector(x, operands);
#endif
  NK_UNROLL for (int piece = NK_LANES; piece > 0; piece /= 2) {
    const int done = n & -2 * piece;
    if (n & piece) memcpy(to + done, (const char*)&narrow + done * sizeof *to, piece * sizeof *to);
  }
}

NK_INLINE uint32_t nk_sum_operands(const nk_operand* from, int64_t count) {
  uint32_t sum = 0;
  for (int64_t i = 0; i < count; i++) sum += from[i];
  return sum;
}
#endif

#endif

// Exact products of 8-bit numbers, NK_DOT_DEPTH of them to a lane.
//
// An activation enters a product as an operand, and a filter element as a weight. With VNNI and
// Arm's dot product both are bytes, and zero points must be corrected for. Elsewhere both are 16
// bits wide with their zero points taken off: AVX2's product of bytes would saturate.
#ifndef NK_DOT_H
#define NK_DOT_H

#include "kernels_c/simd/lanes.h"

typedef uint32_t nk_wrapping __attribute__((vector_size(sizeof(vi))));

// Sums wrap around: one may overflow on its way to a total that does not.
NK_INLINE vi vi_add(vi a, vi b) { return (vi)((nk_wrapping)a + (nk_wrapping)b); }
NK_INLINE vi vi_sub(vi a, vi b) { return (vi)((nk_wrapping)a - (nk_wrapping)b); }

// Widens bytes, so that each lane has a pair of int16.
NK_INLINE vi vi_load_pairs(const int8_t* from) {
#if defined(NK_BUILD_AVX512)
  return (vi)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i*)from));
#elif defined(NK_BUILD_AVX2)
  return (vi)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i*)from));
#else
  typedef int16_t words __attribute__((vector_size(sizeof(vi))));
  int8_t __attribute__((vector_size(2 * NK_LANES))) bytes;
  memcpy(&bytes, from, sizeof bytes);
  return (vi) __builtin_convertvector(bytes, words);
#endif
}

// Adds each lane's two products of int16 to its sum. On x86, products are assembly where GCC would
// copy an intrinsic's sums between registers.
NK_INLINE vi vi_dot_pairs(vi sums, vi a, vi b) {
#if defined(NK_BUILD_AVX512)
  return (vi)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#elif defined(NK_BUILD_AVXVNNI)
  __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
  return sums;
#elif defined(NK_BUILD_AVX2)
  vi products;
  __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
          : "+x"(sums), "=&x"(products)
          : "x"(a), "x"(b));
  return sums;
#elif defined(NK_BUILD_NEON)
  const vi low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
  return vi_add(sums, vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b)));
#else
  const vi low = ((vi)((nk_wrapping)a << 16) >> 16) * ((vi)((nk_wrapping)b << 16) >> 16);
  return vi_add(sums, vi_add(low, (a >> 16) * (b >> 16)));
#endif
}

// Each branch defines:
//   nk_operand_zero(zero_point)      the operand that stands for zero
//   vi_dot(sums, operands, weights)
//   vi_store_operands_n(to, x, n)    for values that an operand can hold
#if defined(NK_BUILD_AVX512) || defined(NK_BUILD_AVXVNNI)
#define NK_DOT_DEPTH 4
typedef uint8_t nk_operand;

NK_INLINE int32_t nk_operand_zero(int32_t zero_point) { return zero_point + 128; }

NK_INLINE vi vi_dot(vi sums, vi operands, vi weights) {
#if defined(NK_BUILD_AVX512)
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(operands), "v"(weights));
#else
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(operands), "x"(weights));
#endif
  return sums;
}

NK_INLINE void vi_store_operands_n(nk_operand* to, vi x, int n) {
#if defined(NK_BUILD_AVX512)
  _mm_mask_storeu_epi8(to, nk_first_lanes(n), _mm512_cvtepi32_epi8((__m512i)x));
#else
  vi_store_i8_n((int8_t*)to, (x ^ 128) - 128, n);  // The int8 with the same bits.
#endif
}

#elif defined(NK_BUILD_NEON_DOT)
#define NK_DOT_DEPTH 4
typedef int8_t nk_operand;

NK_INLINE int32_t nk_operand_zero(int32_t zero_point) { return zero_point; }

NK_INLINE vi vi_dot(vi sums, vi operands, vi weights) {
  return vdotq_s32(sums, (int8x16_t)operands, (int8x16_t)weights);
}

NK_INLINE void vi_store_operands_n(nk_operand* to, vi x, int n) { vi_store_i8_n(to, x, n); }

#else
#define NK_DOT_DEPTH 2
typedef int16_t nk_operand;

NK_INLINE int32_t nk_operand_zero(__attribute__((unused)) int32_t zero_point) { return 0; }

NK_INLINE vi vi_dot(vi sums, vi operands, vi weights) {
  return vi_dot_pairs(sums, operands, weights);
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
#endif

// A vector's even and odd bytes, sign-extended to int16.
typedef int16_t nk_halves __attribute__((vector_size(sizeof(vi))));
NK_INLINE vi vi_odd_bytes(vi x) { return (vi)((nk_halves)x >> 8); }
NK_INLINE vi vi_even_bytes(vi x) { return vi_odd_bytes((vi)((nk_wrapping)x << 8)); }

// What `vi_dot_bytes` and `vi_dot_nibbles` add to every input, as `vi_dot` does to its operands.
#define NK_BYTE_OFFSET nk_operand_zero(0)

// Adds the products of each lane's four int8 inputs and weights. Where NK_DOT_DEPTH is 2, no weight
// may be -128, so that two products fit in an int16.
NK_INLINE vi vi_dot_bytes(vi sums, vi inputs, vi weights) {
#if defined(NK_BUILD_AVX512) || defined(NK_BUILD_AVXVNNI)
  return vi_dot(sums, inputs ^ (int32_t)0x80808080, weights);
#elif defined(NK_BUILD_NEON_DOT)
  return vi_dot(sums, inputs, weights);
#elif defined(NK_BUILD_AVX2)
  // The first factor must be unsigned, so the input's sign moves to the weight.
  const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)inputs),
                                             _mm256_sign_epi8((__m256i)weights, (__m256i)inputs));
  return vi_dot_pairs(sums, (vi)pairs, vi_splat(0x00010001));
#elif defined(NK_BUILD_NEON)
  const int8x16_t a = (int8x16_t)inputs, b = (int8x16_t)weights;
  const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
  return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(a, b)));
#else
  sums = vi_dot_pairs(sums, vi_even_bytes(inputs), vi_even_bytes(weights));
  return vi_dot_pairs(sums, vi_odd_bytes(inputs), vi_odd_bytes(weights));
#endif
}

NK_INLINE vi vi_low_nibbles(vi x) { return x & 0x0F0F0F0F; }
NK_INLINE vi vi_high_nibbles(vi x) { return vi_low_nibbles(x >> 4); }

// Likewise for eight weights from 0 to 15. The low nibbles meet `first`, and the high ones
// `second`.
NK_INLINE vi vi_dot_nibbles(vi sums, vi first, vi second, vi weights) {
  const vi low = vi_low_nibbles(weights), high = vi_high_nibbles(weights);
#if defined(NK_BUILD_AVX2) && NK_DOT_DEPTH == 2
  const __m256i pairs = _mm256_add_epi16(_mm256_maddubs_epi16((__m256i)low, (__m256i)first),
                                         _mm256_maddubs_epi16((__m256i)high, (__m256i)second));
  return vi_dot_pairs(sums, (vi)pairs, vi_splat(0x00010001));
#else
  return vi_dot_bytes(vi_dot_bytes(sums, first, low), second, high);
#endif
}

// Short sums have at most 32 products of an int8 input and a weight from 0 to 15, or 128 with one
// up to 3. Without a dot product a lane keeps one as two int16, which so few cannot overflow.
NK_INLINE vi vi_dot_short(vi sums, vi weights, vi inputs) {
#if NK_DOT_DEPTH == 4
  return vi_dot(sums, weights, inputs);
#elif defined(NK_BUILD_AVX2)
  __asm__("vpmaddubsw %1, %2, %1\n\tvpaddw %1, %0, %0" : "+x"(sums), "+x"(inputs) : "x"(weights));
  return sums;
#elif defined(NK_BUILD_NEON)
  const int8x16_t a = (int8x16_t)inputs, b = (int8x16_t)weights;
  const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
  return (vi)vaddq_s16((int16x8_t)sums, vpaddq_s16(low, vmull_high_s8(a, b)));
#else
  const nk_halves even = (nk_halves)vi_even_bytes(inputs) * (nk_halves)vi_even_bytes(weights);
  const nk_halves odd = (nk_halves)vi_odd_bytes(inputs) * (nk_halves)vi_odd_bytes(weights);
  return (vi)((nk_halves)sums + even + odd);
#endif
}

// A lane whose short sum is this even number.
NK_INLINE int32_t nk_short_sum(int32_t x) {
  return NK_DOT_DEPTH == 4 ? x : (int32_t)((uint16_t)(x / 2) * 0x00010001u);
}

NK_INLINE vi vi_finish_short(vi sums) {
#if NK_DOT_DEPTH == 4
  return sums;
#elif defined(NK_BUILD_AVX2)
  return (vi)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
#else
  return ((vi)((nk_wrapping)sums << 16) >> 16) + (sums >> 16);
#endif
}

// Gives n > 0 operands, packed, and then zeros.
NK_INLINE vi vi_load_operands_n(const nk_operand* from, int n) {
#if defined(NK_BUILD_AVX512)
  return (vi)_mm512_maskz_loadu_epi8(~0ull >> (64 - n), from);
#else
  vi x = {0};
  memcpy(&x, from, n * sizeof *from);
  return x;
#endif
}

// Adds `count` operands to the lanes of `sums`.
NK_INLINE vi vi_add_operands(vi sums, const nk_operand* from, int64_t count) {
  enum { WHOLE = NK_LANES * NK_DOT_DEPTH };
  const vi ones = vi_splat(NK_DOT_DEPTH == 4 ? 0x01010101 : 0x00010001);
  for (; count >= WHOLE; count -= WHOLE, from += WHOLE) {
    sums = vi_dot(sums, vi_load((const int32_t*)from), ones);
  }
  return count > 0 ? vi_dot(sums, vi_load_operands_n(from, (int)count), ones) : sums;
}

// `factor` times the sum of the lanes.
NK_INLINE int32_t vi_total_times(vi x, int32_t factor) {
  NK_UNROLL for (int distance = NK_LANES / 2; distance > 0; distance /= 2) {
    x = vi_add(x, vi_swap_lanes(x, distance));
  }
  return (int32_t)((uint32_t)x[0] * (uint32_t)factor);
}

#endif

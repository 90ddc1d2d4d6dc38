// Walks over arrays of any element type, a vector of 32-bit lanes at a time.
#ifndef NK_SIMD_LANES_H
#define NK_SIMD_LANES_H

#include "kernels_c/simd/math.h"

// Runs the statements for each vector of [begin, end), with its first index in `i` and its length
// in `n`. They are compiled twice, so that n is the constant NK_LANES for all but the last vector.
#define NK_EACH_VECTOR(begin, end, ...)           \
  do {                                            \
    int64_t i = (begin);                          \
    const int64_t stop = (end);                   \
    for (; i + NK_LANES <= stop; i += NK_LANES) { \
      const int n = NK_LANES;                     \
      __VA_ARGS__;                                \
    }                                             \
    if (i < stop) {                               \
      const int n = (int)(stop - i);              \
      __VA_ARGS__;                                \
    }                                             \
  } while (0)

typedef uint16_t nk_words __attribute__((vector_size(2 * NK_LANES)));

// Like the functions ending in _n, but a whole vector takes the unmasked path.
NK_INLINE vf vf_read(const float* from, int n) {
  return n == NK_LANES ? vf_load(from) : vf_load_n(from, n);
}

NK_INLINE vi vi_read(const int32_t* from, int n) { return (vi)vf_read((const float*)from, n); }

NK_INLINE vi vi_read_i8(const int8_t* from, int n) {
  return n == NK_LANES ? vi_load_i8(from) : vi_load_i8_n(from, n);
}

NK_INLINE vi vi_read_u16(const uint16_t* from, int n) {
  nk_words words = {0};
  memcpy(&words, from, n * sizeof *from);
  return __builtin_convertvector(words, vi);
}

NK_INLINE void vf_write(float* to, vf x, int n) {
  n == NK_LANES ? vf_store(to, x) : vf_store_n(to, x, n);
}

NK_INLINE void vi_write_i8(int8_t* to, vi x, int n) {
  n == NK_LANES ? vi_store_i8(to, x) : vi_store_i8_n(to, x, n);
}

NK_INLINE void vf_store_x4(float* to, const vf x[4]) {
  NK_UNROLL for (int k = 0; k < 4; k++) vf_store(to + k * NK_LANES, x[k]);
}

// Stores the bytes that x86 has packed from four vectors, which it does within each 16 bytes.
#if defined(NK_BUILD_AVX2)
NK_INLINE void vi_store_packed(int8_t* to, vi bytes) {
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  _mm256_storeu_si256((__m256i*)to, _mm256_permutevar8x32_epi32((__m256i)bytes, order));
}
#elif defined(NK_BUILD_AVX512)
NK_INLINE void vi_store_packed(int8_t* to, vi bytes) {
  const vi order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  _mm512_storeu_si512(to, _mm512_permutexvar_epi32((__m512i)order, (__m512i)bytes));
}
#endif

// Stores four whole vectors, saturating. Packing them together takes a third of the shuffles.
NK_INLINE void vi_store_i8_x4(int8_t* to, const vi x[4]) {
#if defined(NK_BUILD_AVX2)
  const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]),
                                           _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]));
  vi_store_packed(to, (vi)bytes);
#elif defined(NK_BUILD_AVX512)
  const __m512i bytes = _mm512_packs_epi16(_mm512_packs_epi32((__m512i)x[0], (__m512i)x[1]),
                                           _mm512_packs_epi32((__m512i)x[2], (__m512i)x[3]));
  vi_store_packed(to, (vi)bytes);
#else
  NK_UNROLL for (int k = 0; k < 4; k++) vi_store_i8(to + k * NK_LANES, x[k]);
#endif
}

// Goes four vectors at a time with `store`, and then one at a time with `write`. The expression
// `value` gives one vector from NK_EACH_VECTOR's `i` and `n`.
#define NK_WRITE_BLOCKS(type, store, write, to, begin, end, value) \
  do {                                                             \
    int64_t block = (begin);                                       \
    for (; block + 4 * NK_LANES <= (end); block += 4 * NK_LANES) { \
      type four[4];                                                \
      NK_UNROLL for (int k = 0; k < 4; k++) {                      \
        const int64_t i = block + k * NK_LANES;                    \
        const int n = NK_LANES;                                    \
        four[k] = value;                                           \
      }                                                            \
      store((to) + block, four);                                   \
    }                                                              \
    NK_EACH_VECTOR(block, end, write((to) + i, value, n));         \
  } while (0)

// (to, begin, end, value): fill `to[begin:end]`.
#define NK_WRITE_FLOATS(...) NK_WRITE_BLOCKS(vf, vf_store_x4, vf_write, __VA_ARGS__)
#define NK_WRITE_BYTES(...) NK_WRITE_BLOCKS(vi, vi_store_i8_x4, vi_write_i8, __VA_ARGS__)

// Keeps the low 16 bits of each lane.
NK_INLINE void vi_write_u16(uint16_t* to, vi x, int n) {
  const nk_words words = __builtin_convertvector(x, nk_words);
  memcpy(to, &words, n * sizeof *to);
}

NK_INLINE vi vi_lane_numbers(void) {
  static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return vi_load(numbers);
}

// Lane i of the result is lane `lanes[i]` of `x`.
NK_INLINE vi vi_permute(vi x, vi lanes) {
#if defined(__clang__)
  vi permuted;
  NK_UNROLL for (int i = 0; i < NK_LANES; i++) permuted[i] = x[lanes[i]];
  return permuted;
#else
  return __builtin_shuffle(x, lanes);
#endif
}

// Exchanges the lanes that are `distance` apart, a power of two.
NK_INLINE vi vi_swap_lanes(vi x, int distance) {
  return vi_permute(x, vi_lane_numbers() ^ distance);
}

// Leaves the total of vector i in lane i of the result, for as many vectors as there are lanes.
// Every total is added up in the same order.
NK_INLINE vf vf_totals(vf* x, int count) {
  NK_UNROLL for (int distance = 1; distance < NK_LANES; distance *= 2) {
    const vi upper = (vi_lane_numbers() & distance) != 0;
    NK_UNROLL for (int i = 0; i < count; i += 2 * distance) {
      const vf a = x[i], b = i + distance < count ? x[i + distance] : a;
      x[i] = vf_select(upper, b, a) + (vf)vi_swap_lanes((vi)vf_select(upper, a, b), distance);
    }
  }
  return x[0];
}

NK_INLINE bool vi_all(vi mask) {
  NK_UNROLL for (int distance = NK_LANES / 2; distance > 0; distance /= 2) {
    mask &= vi_swap_lanes(mask, distance);
  }
  return mask[0];
}

// The first n lanes of `x`, and `filler` in the others.
NK_INLINE vf vf_first(vf x, int n, float filler) {
  return n == NK_LANES ? x : vf_select(vi_lane_numbers() < n, x, vf_splat(filler));
}

// C's roundf, for |x| < 2^31. Adding a whole half would round 0.49999997 up.
NK_INLINE vi vi_round_away(vf x) {
  return __builtin_convertvector(x + vf_with_sign(vf_splat(0x1.fffffep-2f), x), vi);
}

#endif

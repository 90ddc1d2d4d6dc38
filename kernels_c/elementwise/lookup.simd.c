#include "kernels_c/elementwise/params.h"
#include "kernels_c/integers.h"
#include "kernels_c/simd/simd.h"

#if defined(__AVX2__)
// Looks bytes up 32 at a time, and returns the index of the first that is left.
//
// A shuffle picks from 16 entries, and gives 0 for a negative index. Piece k of either half of the
// table is shuffled with the index less 16k, so it counts for all indices from 16k up. Each piece
// is therefore XORed with the one before it, which leaves only the last that counts.
static int64_t shuffle_bytes(const uint8_t* input, const uint8_t* table, uint8_t* output,
                             int64_t begin, int64_t end) {
  __m256i pieces[16], before = _mm256_setzero_si256();
  NK_UNROLL for (int k = 0; k < 16; k++) {
    const __m256i piece = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i*)table + k));
    pieces[k] = piece;
    if (k % 8) pieces[k] ^= before;
    before = piece;
  }
  int64_t i = begin;
  for (; i + 32 <= end; i += 32) {
    const __m256i x = _mm256_loadu_si256((const __m256i*)(input + i));
    __m256i index = x & _mm256_set1_epi8(0x7F), low = {0}, high = {0};
    NK_UNROLL for (int k = 0; k < 8; k++) {
      low ^= _mm256_shuffle_epi8(pieces[k], index);
      high ^= _mm256_shuffle_epi8(pieces[8 + k], index);
      index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
    }
    _mm256_storeu_si256((__m256i*)(output + i), _mm256_blendv_epi8(low, high, x));
  }
  return i;
}
#endif

NK_INLINE nk_status look_up(int input_size, int output_size, void* const* args, nk_range range) {
  const void *input = args[0], *table = args[1];
  void* output = args[2];
  int64_t i = range.channel_begin;
#if defined(__AVX2__)
  if (input_size == 1 && output_size == 1) {
    i = shuffle_bytes(input, table, output, i, range.channel_end);
  }
#endif
  for (; i < range.channel_end; i++) {
    const int index = input_size == 1 ? ((const uint8_t*)input)[i] : ((const uint16_t*)input)[i];
    nk_write_integer(output, i, output_size, nk_read_integer(table, index, output_size));
  }
  return NK_STATUS_OK;
}

NK_INLINE nk_status look_up_from(int input_size, const nk_lookup_params* p, void* const* args,
                                 nk_range range) {
  if (p->has_least) {
    int32_t below = 0;
    for (int64_t i = range.channel_begin; i < range.channel_end; i++) {
      below |= (int32_t)nk_read_integer(args[0], i, input_size) < p->least;
    }
    if (below) return NK_STATUS_VALUE_OUT_OF_DOMAIN;
  }
  switch (p->output_size) {
    case 1:
      return look_up(input_size, 1, args, range);
    case 2:
      return look_up(input_size, 2, args, range);
    default:
      return look_up(input_size, 4, args, range);
  }
}

NK_TILED_KERNEL(lookup, nk_lookup_params, 1, 64) {
  return p->input_size == 1 ? look_up_from(1, p, args, range) : look_up_from(2, p, args, range);
}

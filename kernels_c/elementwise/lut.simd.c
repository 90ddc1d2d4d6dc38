// Look-up tables, for inputs of 8 or 16 bits.
#include "kernels_c/elementwise/block.h"
#include "kernels_c/elementwise/x86.h"
#include "kernels_c/integers.h"

#if defined(NK_BUILD_AVX512)
// Each word picks the pair of entries that holds that of its low byte, and brings it down.
NK_INLINE __m512i pick_entries(const __m512i quarters[4], __m512i x) {
  const __m512i pair = _mm512_srli_epi16(x, 1);
  const __m512i low = _mm512_permutex2var_epi16(quarters[0], pair, quarters[1]);
  const __m512i high = _mm512_permutex2var_epi16(quarters[2], pair, quarters[3]);
  const __mmask32 is_high = _mm512_test_epi16_mask(x, _mm512_set1_epi16(0x80));
  const __m512i shift = _mm512_slli_epi16(x, 3) & _mm512_set1_epi16(8);
  return _mm512_srlv_epi16(_mm512_mask_blend_epi16(is_high, low, high), shift);
}

// Looks up all the bytes, and returns their count.
static int64_t shuffle_bytes(const uint8_t* input, const uint8_t* table, uint8_t* output,
                             int64_t count) {
  __m512i quarters[4];
  NK_UNROLL for (int k = 0; k < 4; k++) quarters[k] = _mm512_loadu_si512(table + 64 * k);
  for (int64_t i = 0; i < count; i += 64) {
    const __mmask64 used = ~0ull >> nk_max(i + 64 - count, 0);
    const __m512i x = _mm512_maskz_loadu_epi8(used, input + i);
    const __m512i even = pick_entries(quarters, x);
    const __m512i odd = _mm512_slli_epi16(pick_entries(quarters, _mm512_srli_epi16(x, 8)), 8);
    _mm512_mask_storeu_epi8(output + i, used, odd | (even & _mm512_set1_epi16(0xFF)));
  }
  return count;
}
#elif defined(NK_X86)
// Looks up whole vectors of bytes, and returns how many bytes those were.
//
// A shuffle picks from 16 entries, and gives 0 for a negative index. Piece k of either half of the
// table is shuffled with the index less 16k, so it counts for all indices from 16k up. Each piece
// is therefore XORed with the one before it, which leaves only the last that counts.
static int64_t shuffle_bytes(const uint8_t* input, const uint8_t* table, uint8_t* output,
                             int64_t count) {
  __m256i pieces[16], before = _mm256_setzero_si256();
  NK_UNROLL for (int k = 0; k < 16; k++) {
    const __m256i piece = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i*)table + k));
    pieces[k] = piece;
    if (k % 8) pieces[k] ^= before;
    before = piece;
  }
  int64_t i = 0;
  for (; i + 32 <= count; i += 32) {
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

#ifdef NK_X86
// Computes whole vectors of bytes by the table's formula, and returns how many bytes those were.
static int64_t compute_bytes(const uint8_t* input, nk_linear_table f, uint8_t* output,
                             int64_t count) {
  // Unsigned pairs of x and the zero point are multiplied by the factor and by its negative.
  const nk_x86 sign = NK_X86(set1_epi8)(INT8_MIN);
  const nk_x86 origin = NK_X86(set1_epi8)(f.input_zero_point) ^ sign;
  const nk_x86 factors = NK_X86(set1_epi16)((int16_t)(f.factor - 256 * f.factor));
  int64_t i = 0;
  for (; i + (int64_t)sizeof(nk_x86) <= count; i += sizeof(nk_x86)) {
    nk_x86 x;
    memcpy(&x, input + i, sizeof x);
    x ^= sign;
    nk_x86 y[2] = {NK_X86(unpacklo_epi8)(x, origin), NK_X86(unpackhi_epi8)(x, origin)};
    NK_UNROLL for (int k = 0; k < 2; k++) {
      y[k] = NK_X86(maddubs_epi16)(y[k], factors);
      y[k] = NK_X86(mulhrs_epi16)(y[k], NK_X86(set1_epi16)(f.multipliers[0]));
      y[k] = NK_X86(mulhrs_epi16)(y[k], NK_X86(set1_epi16)(f.multipliers[1]));
      y[k] = NK_X86(adds_epi16)(y[k], NK_X86(set1_epi16)(f.output_zero_point));
    }
    x = NK_X86(packs_epi16)(y[0], y[1]);
    memcpy(output + i, &x, sizeof x);
  }
  return i;
}
#endif

NK_INLINE bool any_below(int32_t min, const void* input, int size, int64_t count) {
  int32_t below = 0;
  for (int64_t i = 0; i < count; i++) below |= (int32_t)nk_read_integer(input, i, size) < min;
  return below;
}

NK_INLINE nk_status look_up(int input_size, int output_size, const nk_lut_params* p,
                            const nk_block* block) {
  const void* table = block->x[1].at;
  NK_EACH_ROW(row, block, 1) {
    const void* input = row.x[0].at;
    if (p->has_min && any_below(p->min, input, input_size, row.count)) {
      return NK_STATUS_VALUE_OUT_OF_DOMAIN;
    }
    int64_t i = 0;
#ifdef NK_X86
    if (input_size == 1 && output_size == 1) {
      i = p->linear.factor ? compute_bytes(input, p->linear, row.y.at, row.count)
                           : shuffle_bytes(input, table, row.y.at, row.count);
    }
#endif
    for (; i < row.count; i++) {
      const int index = input_size == 1 ? ((const uint8_t*)input)[i] : ((const uint16_t*)input)[i];
      nk_write_integer(row.y.at, i, output_size, nk_read_integer(table, index, output_size));
    }
  }
  return NK_STATUS_OK;
}

NK_INLINE nk_status look_up_from(int input_size, const nk_lut_params* p, const nk_block* block) {
  switch (block->y.size) {
    case 1:
      return look_up(input_size, 1, p, block);
    case 2:
      return look_up(input_size, 2, p, block);
    default:
      return look_up(input_size, 4, p, block);
  }
}

NK_MAP_LOOP(lut, nk_lut_params) {
  return block->x[0].size == 1 ? look_up_from(1, p, block) : look_up_from(2, p, block);
}

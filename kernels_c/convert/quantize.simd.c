// Between float32 and the quantised types.
#include "kernels_c/convert/params.h"
#include "kernels_c/elementwise/block.h"
#include "kernels_c/elementwise/x86.h"

NK_INLINE nk_status dequantize(int bits, bool is_signed, const nk_quantization_params* p,
                               const nk_block* block) {
  const vf scale = vf_splat(p->scale);
  const vi zero_point = vi_splat(p->zero_point);
  NK_EACH_ROW(row, block, 1) {
    NK_EACH_VECTOR(0, row.count, {
      vi q = bits == 8 ? vi_read_i8((const int8_t*)row.x[0].at + i, n)
                       : vi_read_u16((const uint16_t*)row.x[0].at + i, n);
      if (bits == 8 && !is_signed) q &= 0xFF;
      if (bits == 16 && is_signed) q = (q ^ 0x8000) - 0x8000;
      vf_write((float*)row.y.at + i, vf_from_vi(q - zero_point) * scale, n);
    });
  }
  return NK_STATUS_OK;
}

NK_MAP_LOOP(dequantize, nk_quantization_params) {
  if (block->x[0].size == 1) {
    return p->is_signed ? dequantize(8, true, p, block) : dequantize(8, false, p, block);
  }
  return p->is_signed ? dequantize(16, true, p, block) : dequantize(16, false, p, block);
}

typedef struct {
  vf scale, low, high;  // The bounds are in quantised units, counted from the zero point.
  vi zero_point;
} grid;

NK_INLINE vi nearest(grid to, const float* from, int n) {
  const vf units = vf_read(from, n) / to.scale;
  return (vi_round_away(vf_min(vf_max(units, to.low), to.high)) & (units == units)) + to.zero_point;
}

#ifdef NK_X86
enum { RUN = 16 * NK_LANES };

// Stores RUN results of `nearest` as int8, xor `flip`, without dividing, unless it returns false.
//
// A product with the reciprocal is taken in units of 2^-16, and wherever it does not saturate it is
// within 1.5 of the rounded quotient. So with that margin added, its whole part can be wrong only
// if its fraction is below 4. NaN and overflow convert to INT32_MIN, whose fraction is 0.
//
// One pack saturates both halves to bytes: a word then has the result above, and below it a byte
// that is under 4 only if the fraction is.
NK_INLINE bool store_by_product(const float* from, vf reciprocal, vf offset, vi flip, int8_t* to) {
  nk_x86 min = {0};
  NK_UNROLL for (int i = 0; i < RUN; i += 4 * NK_LANES) {
    nk_x86 q[4], words[2];
    NK_UNROLL for (int k = 0; k < 4; k++) {
      q[k] = (nk_x86)vi_round(vf_fma(vf_load(from + i + k * NK_LANES), reciprocal, offset));
    }
    NK_UNROLL for (int k = 0; k < 2; k++) {
      const nk_x86 both = NK_X86(packs_epi16)(q[2 * k], q[2 * k + 1]);
      min = i + k == 0 ? both : NK_X86(min_epu8)(min, both);
      NK_KEEP_IN_REGISTER(min);
      words[k] = NK_X86(srai_epi16)(both, 8);
    }
    vi_store_packed(to + i, (vi)NK_X86(packs_epi16)(words[0], words[1]) ^ flip);
  }
  return !vi_any((vi)NK_X86(subs_epu8)(NK_X86(set1_epi16)(4), min) > 0);
}
#endif

// A uint8 is the int8 whose zero point is 128 lower, with its sign bit flipped.
NK_INLINE nk_status quantize_bytes(bool is_signed, const nk_quantization_params* p,
                                   const nk_block* block) {
  const int32_t zero_point = p->zero_point - (is_signed ? 0 : 128);
  const vf low = vf_splat((float)(INT8_MIN - zero_point));
  const grid to = {vf_splat(p->scale), low, low + 255.0f, vi_splat(zero_point)};
  const int32_t flip = is_signed ? 0 : ~0x7F;
  NK_EACH_ROW(row, block, 1) {
    const float* input = row.x[0].at;
    int8_t* output = row.y.at;
    int64_t done = 0;
#ifdef NK_X86
    const vf reciprocal = 0x1p16f / to.scale;
    const vf offset = vf_splat((float)(zero_point * 0x10000 + 0x8000) + 1.5f);
    const vi flips = vi_splat(is_signed ? 0 : (int32_t)0x80808080);
    for (; done + RUN <= row.count; done += RUN) {
      const bool is_exact =
          store_by_product(input + done, reciprocal, offset, flips, output + done);
      if (__builtin_expect(!is_exact, 0)) {
        NK_WRITE_BYTES(output, done, done + RUN, nearest(to, input + i, n) ^ flip);
      }
    }
#endif
    NK_WRITE_BYTES(output, done, row.count, nearest(to, input + i, n) ^ flip);
  }
  return NK_STATUS_OK;
}

NK_MAP_LOOP(quantize, nk_quantization_params) {
  if (block->y.size == 1) {
    return p->is_signed ? quantize_bytes(true, p, block) : quantize_bytes(false, p, block);
  }
  const vf low = vf_splat((float)((p->is_signed ? INT16_MIN : 0) - p->zero_point));
  const grid to = {vf_splat(p->scale), low, low + (float)UINT16_MAX, vi_splat(p->zero_point)};
  NK_EACH_ROW(row, block, 1) {
    const float* input = row.x[0].at;
    uint16_t* output = row.y.at;
    NK_EACH_VECTOR(0, row.count, vi_write_u16(output + i, nearest(to, input + i, n), n));
  }
  return NK_STATUS_OK;
}

NK_MAP_LOOP(flip_sign_bits, void) {
  NK_EACH_ROW(row, block, 1) {
    const uint8_t* input = row.x[0].at;
    uint8_t* output = row.y.at;
    for (int64_t i = 0; i < row.count; i++) output[i] = input[i] ^ 0x80;
  }
  return NK_STATUS_OK;
}

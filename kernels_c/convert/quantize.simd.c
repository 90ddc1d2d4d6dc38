// Between float32 and the quantised types.
#include "kernels_c/convert/params.h"
#include "kernels_c/simd/lanes.h"

NK_INLINE nk_status dequantize(int bits, bool is_signed, const nk_quantization_params* p,
                               void* const* args, nk_range range) {
  const void* input = args[0];
  float* output = args[1];
  const vf scale = vf_splat(p->scale);
  const vi zero_point = vi_splat(p->zero_point);
  NK_EACH_VECTOR(range.channel_begin, range.channel_end, {
    vi q = bits == 8 ? vi_read_i8((const int8_t*)input + i, n)
                     : vi_read_u16((const uint16_t*)input + i, n);
    if (bits == 8 && !is_signed) q &= 0xFF;
    if (bits == 16 && is_signed) q = (q ^ 0x8000) - 0x8000;
    vf_write(output + i, vf_from_vi(q - zero_point) * scale, n);
  });
  return NK_STATUS_OK;
}

NK_INLINE nk_status quantize(int bits, bool is_signed, const nk_quantization_params* p,
                             void* const* args, nk_range range) {
  const float* input = args[0];
  void* output = args[1];
  const vf scale = vf_splat(p->scale);
  const vi zero_point = vi_splat(p->zero_point);
  const vf low = vf_splat((float)((is_signed ? -(1 << (bits - 1)) : 0) - p->zero_point));
  const vf high = low + (float)((1 << bits) - 1);
  NK_EACH_VECTOR(range.channel_begin, range.channel_end, {
    const vf steps = vf_read(input + i, n) / scale;
    const vi q = (vi_round_away(vf_min(vf_max(steps, low), high)) & (steps == steps)) + zero_point;
    if (bits == 16) {
      vi_write_u16((uint16_t*)output + i, q, n);
    } else {
      vi_write_i8((int8_t*)output + i, is_signed ? q : (q ^ 0x80) - 0x80, n);
    }
  });
  return NK_STATUS_OK;
}

#define KERNELS(type, bits, is_signed)                                \
  NK_TILED_KERNEL(quantize_##type, nk_quantization_params, 1, 64) {   \
    return quantize(bits, is_signed, p, args, range);                 \
  }                                                                   \
  NK_TILED_KERNEL(dequantize_##type, nk_quantization_params, 1, 64) { \
    return dequantize(bits, is_signed, p, args, range);               \
  }

KERNELS(i8, 8, true)
KERNELS(u8, 8, false)
KERNELS(i16, 16, true)
KERNELS(u16, 16, false)

// Between uint8 and the int8 whose zero point is 128 lower.
NK_TILED_KERNEL(flip_sign_bits, nk_quantization_params, 1, 64) {
  const uint8_t* input = args[0];
  uint8_t* output = args[1];
  for (int64_t i = range.channel_begin; i < range.channel_end; i++) output[i] = input[i] ^ 0x80;
  return NK_STATUS_OK;
}

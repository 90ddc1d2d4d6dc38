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

typedef struct {
  vf scale, low, high;  // The bounds are steps from the zero point.
  vi zero_point;
} grid;

NK_INLINE vi nearest(grid to, const float* from, int n) {
  const vf steps = vf_read(from, n) / to.scale;
  return (vi_round_away(vf_min(vf_max(steps, to.low), to.high)) & (steps == steps)) + to.zero_point;
}

NK_INLINE nk_status quantize(int bits, bool is_signed, const nk_quantization_params* p,
                             void* const* args, nk_range range) {
  const float* input = args[0];
  void* output = args[1];
  const vf low = vf_splat((float)((is_signed ? -(1 << (bits - 1)) : 0) - p->zero_point));
  const grid to = {vf_splat(p->scale), low, low + (float)((1 << bits) - 1),
                   vi_splat(p->zero_point)};
  const int64_t begin = range.channel_begin, end = range.channel_end;
  if (bits == 16) {
    NK_EACH_VECTOR(begin, end, vi_write_u16((uint16_t*)output + i, nearest(to, input + i, n), n));
  } else {
    const int32_t sign = is_signed ? 0 : 0x80;  // Makes a uint8 the int8 with the same bits.
    NK_WRITE_BYTES((int8_t*)output, begin, end, (nearest(to, input + i, n) ^ sign) - sign);
  }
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

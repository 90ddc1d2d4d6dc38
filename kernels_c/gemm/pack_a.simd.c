// Pack A: brings rows of an image into the format and the padding that a product reads.
#include "kernels_c/gemm/formats.h"
#include "kernels_c/gemm/row_quantization.h"
#include "kernels_c/simd/lanes.h"

typedef struct {
  nk_format format;
  int32_t zero_point;
  bool quantizes;  // The source is then float32, and the format OPERAND.
  row_quantization quantization;
} conversion;

NK_INLINE void convert_n(const char* from, char* to, int n, conversion c) {
  if (c.format == NK_FORMAT_FLOAT32) {
    vf_store_n((float*)to, vf_read((const float*)from, n), n);
    return;
  }
  const vi stored = c.quantizes ? quantize(vf_read((const float*)from, n), c.quantization)
                                : vi_load_i8_n((const int8_t*)from, n);
  nk_store_steps(to, stored - c.zero_point, n, c.format, c.zero_point);
}

NK_INLINE int64_t source_size(conversion c) {
  return c.format == NK_FORMAT_FLOAT32 || c.quantizes ? 4 : 1;
}

NK_INLINE void convert(const char* restrict from, char* restrict to, int64_t count, conversion c) {
  int64_t i = 0;
  if (c.format == NK_FORMAT_OPERAND && !c.quantizes) {
    // Operands are narrower than a lane: the compiler's own vectors hold more of them.
    enum { BLOCK = sizeof(vi) / sizeof(nk_operand) };
    const int32_t shift = nk_operand_zero(c.zero_point) - c.zero_point;
    for (; i + BLOCK <= count; i += BLOCK) {
      typedef int8_t bytes __attribute__((vector_size(BLOCK)));
      typedef nk_operand operands __attribute__((vector_size(sizeof(vi))));
      bytes stored;
      memcpy(&stored, from + i, sizeof stored);
      const operands wide = __builtin_convertvector(stored, operands) + (nk_operand)shift;
      memcpy(to + i * sizeof(nk_operand), &wide, sizeof wide);
    }
  }
  const int64_t from_size = source_size(c), to_size = nk_format_size(c.format);
  for (; i + NK_LANES <= count; i += NK_LANES) {
    convert_n(from + i * from_size, to + i * to_size, NK_LANES, c);
  }
  const int rest = (int)(count % NK_LANES);
  if (rest > 0) convert_n(from + i * from_size, to + i * to_size, rest, c);
}

// For a depth multiplier. The format is FLOAT32 or CENTERED, so an element fills a lane.
NK_INLINE void repeat_channels(const nk_pack_a_params* p, const char* from, int64_t from_stride,
                               char* to, int64_t pixels, conversion c) {
  const int64_t copies = p->copies, outputs = p->channels * copies, stride = p->band_pixel_stride;
  for (int64_t i = 0; i < outputs; i += NK_LANES) {
    const int64_t first = i / copies;
    const int read = (int)nk_min(p->channels - first, NK_LANES);
    const int written = (int)nk_min(outputs - i, NK_LANES);
    const vi lanes = (vi_lane_numbers() + (int32_t)(i % copies)) / (int32_t)copies;
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
      const char* source = from + pixel * from_stride + first * source_size(c);
      const vf x = c.format == NK_FORMAT_FLOAT32
                       ? vf_read((const float*)source, read)
                       : vf_from_vi(vi_read_i8((const int8_t*)source, read) - c.zero_point);
      vf_write((float*)(to + pixel * stride) + i, (vf)vi_permute((vi)x, lanes), written);
    }
  }
}

NK_INLINE void convert_pixels(const nk_pack_a_params* p, const char* from, int64_t from_stride,
                              char* to, int64_t pixels, conversion c) {
  if (c.format != NK_FORMAT_OPERAND && p->copies > 1) {
    repeat_channels(p, from, from_stride, to, pixels, c);
    return;
  }
  const int64_t from_size = source_size(c), to_size = nk_format_size(c.format);
  const int64_t to_stride = p->band_pixel_stride;
  int64_t channels = p->channels;
  if (from_stride == channels * from_size && to_stride == channels * to_size) {
    channels *= pixels;
    pixels = 1;
  }
  for (; pixels > 0; pixels--, from += from_stride, to += to_stride) convert(from, to, channels, c);
}

NK_INLINE nk_status pack(const nk_pack_a_params* p, const char* input, char* band, nk_range range,
                         conversion c) {
  const int zero = c.format == NK_FORMAT_OPERAND ? nk_operand_zero(c.zero_point) : 0;
  const int64_t stride = p->band_pixel_stride;
  const bool is_unpadded = p->top == 0 && p->left == 0 && p->band_width == p->width &&
                           range.row_end <= p->height * p->width;
  const int64_t step = p->width == 1 ? p->input_strides.row_stride : p->input_strides.pixel_stride;
  if (is_unpadded && p->input_strides.row_stride == p->width * step) {  // It is one long row.
    const int64_t first = range.row_begin;
    convert_pixels(p, input + first * step, step, band + first * stride, range.row_end - first, c);
    return NK_STATUS_OK;
  }
  for (int64_t row = range.row_begin / p->band_width; row * p->band_width < range.row_end; row++) {
    const int64_t start = row * p->band_width, y = row - p->top;
    const int64_t begin = nk_max(range.row_begin - start, 0);
    const int64_t end = nk_min(range.row_end - start, p->band_width);
    const int64_t first = y < 0 || y >= p->height ? end : nk_min(nk_max(begin, p->left), end);
    const int64_t last = nk_max(nk_min(end, p->left + p->width), first);
    char* to = band + start * stride;
    if (first > begin) memset(to + begin * stride, zero, (size_t)((first - begin) * stride));
    if (end > last) memset(to + last * stride, zero, (size_t)((end - last) * stride));
    if (last == first) continue;
    const char* from = input + nk_offset(p->input_strides, y, first - p->left);
    convert_pixels(p, from, p->input_strides.pixel_stride, to + first * stride, last - first, c);
  }
  return NK_STATUS_OK;
}

NK_KERNEL(pack_a_f32, nk_pack_a_params) {
  return pack(p, args[0], args[1], range, (conversion){.format = NK_FORMAT_FLOAT32});
}

NK_TILED_KERNEL(pack_a_i8, nk_pack_a_params, 1, NK_DOT_DEPTH) {
  conversion c = {.format = NK_FORMAT_OPERAND, .zero_point = p->zero_point};
  if (p->format == NK_FORMAT_OPERAND) return pack(p, args[0], args[1], range, c);
  c.format = NK_FORMAT_CENTERED;
  return pack(p, args[0], args[1], range, c);
}

NK_KERNEL(pack_a_dynamic, nk_pack_a_params) {
  const row_quantization q = choose_quantization(args[1], p->extreme_count, true);
  const int32_t zero_point = (int32_t)q.zero_point;
  // The packed biases allow for the operand of a zero point of 0.
  const int32_t left_in_operands = nk_operand_zero(zero_point) - nk_operand_zero(0);
  *(nk_row_scale*)args[3] = (nk_row_scale){q.scale, left_in_operands};
  return pack(p, args[0], args[2], range, (conversion){NK_FORMAT_OPERAND, zero_point, true, q});
}

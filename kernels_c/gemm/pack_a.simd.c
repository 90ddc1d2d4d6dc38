// Pack A: brings rows of an image into the format and the padding that a product reads.
#include "kernels_c/gemm/formats.h"

NK_INLINE void convert_n(const char* from, char* to, int n, nk_format format, int32_t zero_point) {
  if (format == NK_FORMAT_FLOAT32) {
    vf_store_n((float*)to,
               n == NK_LANES ? vf_load((const float*)from) : vf_load_n((const float*)from, n), n);
  } else {
    nk_store_steps(to, vi_load_i8_n((const int8_t*)from, n) - zero_point, n, format, zero_point);
  }
}

NK_INLINE int64_t source_size(nk_format format) { return format == NK_FORMAT_FLOAT32 ? 4 : 1; }

NK_INLINE void convert(const char* restrict from, char* restrict to, int64_t count,
                       nk_format format, int32_t zero_point) {
  int64_t i = 0;
  if (format == NK_FORMAT_OPERAND) {
    // Operands are narrower than a lane: the compiler's own vectors hold more of them.
    enum { BLOCK = sizeof(vi) / sizeof(nk_operand) };
    const int32_t shift = nk_operand_zero(zero_point) - zero_point;
    for (; i + BLOCK <= count; i += BLOCK) {
      typedef int8_t bytes __attribute__((vector_size(BLOCK)));
      typedef nk_operand operands __attribute__((vector_size(sizeof(vi))));
      bytes stored;
      memcpy(&stored, from + i, sizeof stored);
      const operands wide = __builtin_convertvector(stored, operands) + (nk_operand)shift;
      memcpy(to + i * sizeof(nk_operand), &wide, sizeof wide);
    }
  }
  const int64_t from_size = source_size(format), to_size = nk_format_size(format);
  for (; i + NK_LANES <= count; i += NK_LANES) {
    convert_n(from + i * from_size, to + i * to_size, NK_LANES, format, zero_point);
  }
  const int rest = (int)(count % NK_LANES);
  if (rest > 0) convert_n(from + i * from_size, to + i * to_size, rest, format, zero_point);
}

NK_INLINE void convert_pixels(const nk_pack_a_params* p, const char* from, char* to, int64_t pixels,
                              nk_format format) {
  const int64_t from_size = source_size(format), to_size = nk_format_size(format);
  const int64_t from_stride = p->input_strides.pixel_stride, to_stride = p->band_pixel_stride;
  int64_t channels = p->channels;
  if (from_stride == channels * from_size && to_stride == channels * to_size) {
    channels *= pixels;
    pixels = 1;
  }
  for (; pixels > 0; pixels--, from += from_stride, to += to_stride) {
    convert(from, to, channels, format, p->zero_point);
    // In place, from the back.
    for (int64_t i = p->copies > 1 ? channels * p->copies - 1 : 0; i > 0; i--) {
      memcpy(to + i * to_size, to + i / p->copies * to_size, to_size);
    }
  }
}

NK_INLINE nk_status pack(const nk_pack_a_params* p, void* const* args, nk_range range,
                         nk_format format) {
  const int zero = format == NK_FORMAT_OPERAND ? nk_operand_zero(p->zero_point) : 0;
  const int64_t stride = p->band_pixel_stride;
  for (int64_t row = range.row_begin / p->band_width; row * p->band_width < range.row_end; row++) {
    const int64_t start = row * p->band_width, y = row - p->top;
    const int64_t begin = nk_max(range.row_begin - start, 0);
    const int64_t end = nk_min(range.row_end - start, p->band_width);
    const int64_t first = y < 0 || y >= p->height ? end : nk_min(nk_max(begin, p->left), end);
    const int64_t last = nk_max(nk_min(end, p->left + p->width), first);
    char* to = (char*)args[1] + start * stride;
    if (first > begin) memset(to + begin * stride, zero, (size_t)((first - begin) * stride));
    if (end > last) memset(to + last * stride, zero, (size_t)((end - last) * stride));
    if (last == first) continue;
    const char* from = (const char*)args[0] + nk_offset(p->input_strides, y, first - p->left);
    convert_pixels(p, from, to + first * stride, last - first, format);
  }
  return NK_STATUS_OK;
}

NK_KERNEL(pack_a_f32, nk_pack_a_params) { return pack(p, args, range, NK_FORMAT_FLOAT32); }

NK_TILED_KERNEL(pack_a_i8, nk_pack_a_params, 1, NK_DOT_DEPTH) {
  if (p->format == NK_FORMAT_OPERAND) return pack(p, args, range, NK_FORMAT_OPERAND);
  return pack(p, args, range, NK_FORMAT_CENTERED);
}

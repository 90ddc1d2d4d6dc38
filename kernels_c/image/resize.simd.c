// Bilinear resizing in two passes. Input rows are interpolated along their width into lines of
// floats, and each output row blends two lines. Enlarging uses a line many times, so nearly all
// the work is that blend, which runs over whole vectors however few the channels are.
#include "kernels_c/image/params.h"
#include "kernels_c/simd/simd.h"

NK_INLINE vf blend(vf before, vf after, float weight) {
  return vf_fma(after, vf_splat(weight), before * (1.0f - weight));
}

NK_INLINE vf load(bool quantized, const void* row, int64_t index, int n) {
  if (quantized) {
    const int8_t* from = (const int8_t*)row + index;
    return vf_from_vi(n == NK_LANES ? vi_load_i8(from) : vi_load_i8_n(from, n));
  }
  return n == NK_LANES ? vf_load((const float*)row + index)
                       : vf_load_n((const float*)row + index, n);
}

NK_INLINE void store(bool quantized, void* row, int64_t index, vf x, int32_t bias, int n) {
  if (!quantized) {
    vf_store_n((float*)row + index, x, n);
    return;
  }
  const vf biased = x + (float)bias;
  const vf half = (vf)(((vi)biased & INT32_MIN) | (vi)vf_splat(0.5f));
  vi_store_i8_n((int8_t*)row + index, __builtin_convertvector(biased + half, vi) - bias, n);
}

// A pixel's last vector spills into the next pixel, which then overwrites it. Only at the end of
// the input row must loads be cut short.
NK_INLINE void interpolate(bool quantized, const nk_image_sizes* image, const void* row,
                           const nk_neighbours* columns, int64_t count, float* line) {
  const int64_t channels = image->channels;
  const int64_t last_safe = image->width * channels - nk_ceil_div(channels, NK_LANES) * NK_LANES;
  for (int64_t i = 0; i < count; i++, line += channels) {
    const int64_t before = columns[i].before * channels, after = columns[i].after * channels;
    const float weight = columns[i].weight;
    const int64_t whole = after <= last_safe ? channels : channels - channels % NK_LANES;
    int64_t c = 0;
    for (; c < whole; c += NK_LANES) {
      const vf left = load(quantized, row, before + c, NK_LANES);
      vf_store(line + c, blend(left, load(quantized, row, after + c, NK_LANES), weight));
    }
    if (c < channels) {
      const int n = (int)(channels - c);
      const vf left = load(quantized, row, before + c, n);
      vf_store(line + c, blend(left, load(quantized, row, after + c, n), weight));
    }
  }
}

NK_INLINE void blend_lines(bool quantized, const float* upper, const float* lower, float weight,
                           int32_t bias, void* output, int64_t count) {
  int64_t i = 0;
  _Pragma("GCC unroll 2") for (; i + NK_LANES <= count; i += NK_LANES) {
    const vf x = blend(vf_load(upper + i), vf_load(lower + i), weight);
    store(quantized, output, i, x, bias, NK_LANES);
  }
  if (i < count) {
    const int n = (int)(count - i);
    store(quantized, output, i, blend(vf_load_n(upper + i, n), vf_load_n(lower + i, n), weight),
          bias, n);
  }
}

NK_INLINE nk_status resize(bool quantized, nk_resize_params p, void* const* args, nk_range range) {
  const nk_neighbours *rows = args[1], *columns = args[2];
  const int64_t pixel = p.image.channels * (quantized ? 1 : (int64_t)sizeof(float));
  for (int64_t first = range.channel_begin; first < range.channel_end; first += p.stretch) {
    const int64_t count = nk_min(p.stretch, range.channel_end - first);
    // Neighbouring input rows differ in their lowest bit, which therefore picks the line.
    float* const lines[2] = {args[3], (float*)args[3] + p.line_size};
    int64_t held[2] = {-1, -1};
    for (int64_t row = range.row_begin; row < range.row_end; row++) {
      const nk_neighbours between = rows[row % p.image.output_height];
      const int64_t top = row / p.image.output_height * p.image.height;
      const int64_t upper = top + between.before, lower = top + between.after;
      for (int64_t y = upper; y <= lower; y++) {
        if (held[y & 1] == y) continue;
        const char* input = (const char*)args[0] + y * p.image.width * pixel;
        interpolate(quantized, &p.image, input, columns + first, count, lines[y & 1]);
        held[y & 1] = y;
      }
      char* output = (char*)args[4] + (row * p.image.output_width + first) * pixel;
      blend_lines(quantized, lines[upper & 1], lines[lower & 1], between.weight,
                  p.image.rounding_bias, output, count * p.image.channels);
    }
  }
  return NK_STATUS_OK;
}

NK_KERNEL(resize_bilinear_f32, nk_resize_params) { return resize(false, *p, args, range); }
NK_KERNEL(resize_bilinear_i8, nk_resize_params) { return resize(true, *p, args, range); }

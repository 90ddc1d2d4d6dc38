// Bilinear resizing in two passes. Input rows are interpolated along their width into lines of
// floats, and each output row blends two lines. Enlarging uses a line many times, so nearly all
// the work is that blend, which runs over whole vectors however few the channels are.
#include "kernels_c/image/params.h"
#include "kernels_c/simd/lanes.h"

NK_INLINE vf blend(vf before, vf after, float weight) {
  return vf_fma(after, vf_splat(weight), before * (1.0f - weight));
}

NK_INLINE vf load(bool quantized, const void* row, int64_t index, int n) {
  if (quantized) return vf_from_vi(vi_read_i8((const int8_t*)row + index, n));
  return vf_read((const float*)row + index, n);
}

NK_INLINE void store(bool quantized, void* row, int64_t index, vf x, int32_t bias, int n) {
  if (quantized) {
    vi_write_i8((int8_t*)row + index, vi_round_away(x + (float)bias) - bias, n);
  } else {
    vf_write((float*)row + index, x, n);
  }
}

// A pixel's last vector spills into the next pixel, which then overwrites it. Only at the end of
// the input row must loads be cut short.
NK_INLINE void interpolate(bool quantized, const nk_image_sizes* image, const void* row,
                           const nk_neighbours* columns, int64_t count, float* line) {
  const int64_t channels = image->channels;
  const int64_t last_safe = image->width * channels - nk_ceil_div(channels, NK_LANES) * NK_LANES;
  int64_t i = 0;
  if (channels <= NK_LANES) {
    for (; i < count && columns[i].after * channels <= last_safe; i++, line += channels) {
      const vf left = load(quantized, row, columns[i].before * channels, NK_LANES);
      const vf right = load(quantized, row, columns[i].after * channels, NK_LANES);
      vf_store(line, blend(left, right, columns[i].weight));
    }
  }
  for (; i < count; i++, line += channels) {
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
  NK_EACH_VECTOR(0, count, {
    const vf x = blend(vf_read(upper + i, n), vf_read(lower + i, n), weight);
    store(quantized, output, i, x, bias, n);
  });
}

NK_INLINE nk_status resize(bool quantized, nk_resize_params p, void* const* args, nk_range range) {
  const nk_neighbours *rows = args[1], *columns = args[2];
  const int64_t pixel = p.image.channels * (quantized ? 1 : (int64_t)sizeof(float));
  for (int64_t first = range.channel_begin; first < range.channel_end; first += p.block_width) {
    const int64_t count = nk_min(p.block_width, range.channel_end - first);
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

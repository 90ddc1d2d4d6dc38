// The transforms on either side of Winograd's products, which are a GEMM with a group for each
// point. gemm/winograd.py transforms the filter, and must use the same points.
//
// F(4x4) interpolates at 0, +-A, +-B and infinity, which loses about a quarter of what the usual
// 1 and 2 would. F(2x2) uses 0, +-1 and infinity. An int8 filter is scaled by 4 to stay integer.
#include <math.h>

#include "kernels_c/gemm/epilogue.h"
#include "kernels_c/simd/math.h"

#define A 0.625f
#define B 1.5f

enum { MAX_SIDE = 6 };

// F(across x across, 3x3).
typedef struct {
  int across;
  bool quantized;
} form;

// Integers travel as the bits of a vf.
NK_INLINE vf plus(vf a, vf b, form f) { return f.quantized ? (vf)vi_add((vi)a, (vi)b) : a + b; }
NK_INLINE vf minus(vf a, vf b, form f) { return f.quantized ? (vf)vi_sub((vi)a, (vi)b) : a - b; }
NK_INLINE vf plus_times(vf x, float factor, vf y) { return vf_fma(vf_splat(factor), y, x); }

// Both transforms work in place on one line of a tile, whose elements are `step` apart.
NK_INLINE void to_points(vf* x, int step, form f) {
  const vf d0 = x[0], d1 = x[step], d2 = x[2 * step], d3 = x[3 * step];
  if (f.across == 2) {
    x[0] = minus(d2, d0, f);
    x[step] = plus(d2, d1, f);
    x[2 * step] = minus(d2, d1, f);
    x[3 * step] = minus(d3, d1, f);
    return;
  }
  const vf d4 = x[4 * step], d5 = x[5 * step];
  const vf even_a = plus_times(d4, -B * B, d2), odd_a = plus_times(d3, -B * B, d1);
  const vf even_b = plus_times(d4, -A * A, d2), odd_b = plus_times(d3, -A * A, d1);
  x[0] = plus_times(even_a, -A * A, plus_times(d2, -B * B, d0));
  x[step] = plus_times(even_a, A, odd_a);
  x[2 * step] = plus_times(even_a, -A, odd_a);
  x[3 * step] = plus_times(even_b, B, odd_b);
  x[4 * step] = plus_times(even_b, -B, odd_b);
  x[5 * step] = plus_times(plus_times(d5, -B * B, d3), -A * A, odd_a);
}

NK_INLINE void from_points(vf* x, int step, form f) {
  const vf m0 = x[0], m1 = x[step], m2 = x[2 * step], m3 = x[3 * step];
  if (f.across == 2) {
    x[0] = plus(plus(m1, m2, f), m0, f);
    x[step] = plus(minus(m1, m2, f), m3, f);
    return;
  }
  const vf m4 = x[4 * step], m5 = x[5 * step];
  const vf even_a = m1 + m2, odd_a = m1 - m2, even_b = m3 + m4, odd_b = m3 - m4;
  x[0] = m0 + even_a + even_b;
  x[step] = plus_times(odd_a * A, B, odd_b);
  x[2 * step] = plus_times(even_a * (A * A), B * B, even_b);
  x[3 * step] = plus_times(plus_times(m5, A * A * A, odd_a), B * B * B, odd_b);
}

NK_INLINE bool is_inside(const nk_winograd_params* p, int64_t y, int64_t x) {
  return y >= 0 && y < p->input.height && x >= 0 && x < p->input.width;
}

// One vector of one tile, whose corner is at (y, x). Only a tile at an edge is `checked`.
NK_INLINE void transform_input(const nk_winograd_params* p, const char* image, int64_t y, int64_t x,
                               char* to, int n, bool checked, form f) {
  const int side = f.across + 2;
  const int64_t point_stride = p->point_stride;
  vf tile[MAX_SIDE * MAX_SIDE];
  NK_UNROLL for (int i = 0; i < side; i++) {
    NK_UNROLL for (int j = 0; j < side; j++) {
      vf* element = &tile[i * side + j];
      *element = vf_splat(0);
      if (checked && !is_inside(p, y + i, x + j)) continue;
      const void* from = image + nk_offset(p->input.strides, y + i, x + j);
      *element = f.quantized ? (vf)(vi_read_i8(from, n) - p->input.zero_point) : vf_read(from, n);
    }
    to_points(tile + i * side, 1, f);
  }
  NK_UNROLL for (int j = 0; j < side; j++) {
    to_points(tile + j, side, f);
    NK_UNROLL for (int i = 0; i < side; i++, to += point_stride) {
      if (f.quantized) vi_store_operands_n((nk_operand*)to, (vi)tile[i * side + j], NK_LANES);
      if (!f.quantized) vf_store((float*)to, tile[i * side + j]);
    }
  }
}

NK_INLINE void transform_inputs(const nk_winograd_params* p, void* const* args, nk_range range,
                                form f) {
  const int across = f.across;
  const int64_t from_size = f.quantized ? 1 : 4, to_size = f.quantized ? sizeof(nk_operand) : 4;
  for (int64_t tile = range.row_begin; tile < range.row_end; tile++) {
    const int64_t row = tile / p->tile_columns;
    const int64_t y = row % p->tile_rows * across - p->input.top;
    const int64_t x = tile % p->tile_columns * across - p->input.left;
    const bool inside =
        y >= 0 && x >= 0 && y + across + 2 <= p->input.height && x + across + 2 <= p->input.width;
    const char* image = args[0];
    image += row / p->tile_rows * p->input.height * p->input.strides.row_stride;
    char* points = (char*)args[1] + (tile - range.row_begin) * p->tile_stride;
    for (int64_t channel = 0; channel < p->input.channels; channel += NK_LANES) {
      const int n = (int)nk_min(p->input.channels - channel, NK_LANES);
      const char* from = image + channel * from_size;
      char* to = points + channel * to_size;
      if (inside && n == NK_LANES) {
        transform_input(p, from, y, x, to, NK_LANES, false, f);
      } else {
        transform_input(p, from, y, x, to, n, true, f);
      }
    }
  }
}

// One vector of one tile, of which `rows` and `columns` lie inside the image. In float32 it
// returns the sum of their magnitudes.
NK_INLINE vf transform_output(const nk_winograd_params* p, const char* from, vf bias,
                              char* const* to, int64_t offset, int64_t stride, int64_t rows,
                              int64_t columns, form f) {
  const int across = f.across, side = across + 2;
  const vf low = vf_splat(p->epilogue.low), high = vf_splat(p->epilogue.high);
  vf tile[MAX_SIDE * MAX_SIDE], magnitude = vf_splat(0);
  NK_UNROLL for (int j = 0; j < side; j++) {
    NK_UNROLL for (int i = 0; i < side; i++, from += p->point_stride) {
      tile[i * side + j] = vf_load((const float*)from);
    }
    from_points(tile + j, side, f);
  }
  NK_UNROLL for (int i = 0; i < across; i++) {
    if (i == rows) break;
    from_points(tile + i * side, 1, f);
    NK_UNROLL for (int j = 0; j < across; j++) {
      if (j == columns) break;
      const vf x = tile[i * side + j];
      const vf sums =
          f.quantized ? (vf)vi_add((vi)x >> 2, (vi)bias) : vf_clamp(x + bias, low, high);
      vf_store((float*)(to[i] + offset + j * stride), sums);
      if (!f.quantized) magnitude += vf_abs(x);
    }
  }
  return magnitude;
}

// The transforms mix all pixels of a tile. So a NaN, an infinity or a huge mark for missing data
// would spoil outputs that do not read it. A tile whose outputs' magnitudes add up to SUSPECT, and
// whose input pixels differ in magnitude by more than MAX_CONTRAST, is computed directly.
#define SUSPECT 1024.0f
#define MAX_CONTRAST 256.0f

enum { ARG_IMAGE = NK_ARG_OUTPUT + 1, ARG_WEIGHTS };

// A tile of the input, with the corner of its first window.
typedef struct {
  const char* image;
  int64_t y, x;
} patch;

static const float* pixel_of(const nk_winograd_params* p, patch at, int i, int j) {
  if (!is_inside(p, at.y + i, at.x + j)) return NULL;
  return (const float*)(at.image + nk_offset(p->input.strides, at.y + i, at.x + j));
}

static bool has_outlier(const nk_winograd_params* p, patch at) {
  const int side = p->across + 2;
  float least = INFINITY, most = 0;
  for (int y = 0; y < side; y++) {
    for (int x = 0; x < side; x++) {
      const float* pixel = pixel_of(p, at, y, x);
      if (pixel == NULL) continue;
      vf sums = vf_splat(0);
      NK_EACH_VECTOR(0, p->input.channels, sums += vf_abs(vf_read(pixel + i, n)));
      const float magnitude = vf_sum(sums);
      least = magnitude < least ? magnitude : least;
      most = magnitude > most ? magnitude : most;
    }
  }
  return most > MAX_CONTRAST * least;
}

// `n` channels of the output at (i, j) of a tile. `weights` is [n, 3, 3, input channels].
static vf convolve_directly(const nk_winograd_params* p, patch at, int i, int j,
                            const float* weights, int n) {
  const int64_t depth = p->input.channels;
  vf sums[NK_LANES] = {0}, result = vf_splat(0);
  for (int tap = 0; tap < 9; tap++) {
    const float* pixel = pixel_of(p, at, i + tap / 3, j + tap % 3);
    for (int64_t c = 0; pixel != NULL && c < depth; c += NK_LANES) {
      const int count = (int)nk_min(depth - c, NK_LANES);
      const vf x = vf_read(pixel + c, count);
      for (int k = 0; k < n; k++) {
        sums[k] = vf_fma(x, vf_read(weights + (9 * k + tap) * depth + c, count), sums[k]);
      }
    }
  }
  for (int k = 0; k < n; k++) result[k] = vf_sum(sums[k]);
  return result;
}

// `count` neighbours in a row of tiles. Each row of pixels has a sink of its own.
NK_INLINE void transform_outputs(const nk_winograd_params* p, void* const* args, const char* points,
                                 nk_span span, int64_t rows, int64_t count, form f) {
  const int across = f.across;
  const float* biases = (const float*)args[NK_ARG_FILTER] + span.first_channel;
  const int64_t image = span.y / p->height, top = span.y % p->height - p->input.top;
  nk_sink sinks[MAX_SIDE - 2];
  for (int i = 0; i < rows; i++, span.y++) nk_sink_open(&sinks[i], &p->epilogue, args, span);
  for (int64_t x = span.x; count > 0; count--, x += across, points += p->tile_stride) {
    const int64_t columns = nk_min(p->width - x, across);
    char* to[MAX_SIDE - 2] = {0};
    bool is_even = false;  // Whether the tile is known to have no outlier.
    for (int i = 0; i < rows; i++) to[i] = nk_sink_take(&sinks[i], columns);
    for (int64_t c = 0; c < span.channels; c += NK_LANES) {
      const int n = (int)nk_min(span.channels - c, NK_LANES);
      const int64_t stride = sinks[0].stride;
      const vf bias = vf_read(biases + c, n);
      const vf magnitude = vf_first(
          transform_output(p, points + 4 * c, bias, to, 4 * c, stride, rows, columns, f), n, 0);
      if (f.quantized || vi_all(magnitude < SUSPECT)) continue;

      const char* input = args[ARG_IMAGE];
      const patch at = {input + image * p->input.height * p->input.strides.row_stride, top,
                        x - p->input.left};
      if (vi_all(magnitude < INFINITY) && (is_even = is_even || !has_outlier(p, at))) continue;
      const float* weights = args[ARG_WEIGHTS];
      weights += (span.first_channel + c) * 9 * p->input.channels;
      for (int k = 0; k < rows * columns; k++) {
        const vf sums = convolve_directly(p, at, k / columns, k % columns, weights, n) + bias;
        vf_store((float*)(to[k / columns] + 4 * c + k % columns * stride),
                 vf_clamp(sums, vf_splat(p->epilogue.low), vf_splat(p->epilogue.high)));
      }
    }
  }
  for (int i = 0; i < rows; i++) nk_sink_close(&sinks[i]);
}

// Calls the function with a constant form as its last argument.
#define WITH_FORM(function, ...)                                      \
  if (NK_DOT_DEPTH == 2 && p->epilogue.format != NK_FORMAT_FLOAT32) { \
    function(__VA_ARGS__, (form){2, true});                           \
  } else if (p->across == 2) {                                        \
    function(__VA_ARGS__, (form){2, false});                          \
  } else {                                                            \
    function(__VA_ARGS__, (form){4, false});                          \
  }

NK_KERNEL(winograd_input, nk_winograd_params) {
  const nk_winograd_params unaliased = *p;
  WITH_FORM(transform_inputs, &unaliased, args, range)
  return NK_STATUS_OK;
}

NK_KERNEL(winograd_output, nk_winograd_params) {
  const int across = p->across;
  for (int64_t tile = range.row_begin, count; tile < range.row_end; tile += count) {
    const int64_t row = tile / p->tile_columns, column = tile % p->tile_columns;
    const int64_t y = row % p->tile_rows * across, rows = nk_min(p->height - y, across);
    count = nk_min(range.row_end - tile, p->tile_columns - column);
    for (int64_t first = range.channel_begin; first < range.channel_end;
         first += NK_SINK_CHANNELS) {
      const nk_span span = {row / p->tile_rows * p->height + y,
                            column * across,
                            1,
                            first,
                            nk_min(range.channel_end - first, NK_SINK_CHANNELS),
                            first * nk_format_size(p->epilogue.format)};
      const char* points = args[NK_ARG_INPUT];
      points += (tile - range.row_begin) * p->tile_stride + (first - range.channel_begin) * 4;
      WITH_FORM(transform_outputs, p, args, points, span, rows, count)
    }
  }
  return NK_STATUS_OK;
}

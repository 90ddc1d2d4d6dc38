// Depthwise convolution. One kernel serves int8 too: its sums are exact in float32, and a fused
// multiply-add is quicker than widening and pairing bytes for an integer product.
//
// A tile is one vector of channels for a few pixels of a row. Each input is loaded once for each
// row of the window and then meets all its columns. A dilated row is taken as `dilation`
// interleaved rows that are not.
#include "kernels_c/gemm/epilogue.h"

enum { LONE_VECTORS = 8 };

// The rows of the window that lie inside the image, and some channels of them.
typedef struct {
  const nk_depthwise_params* params;
  const char* input;                       // Row 0 of the ring.
  int64_t first_row, row_step, ring_size;  // In bytes.
  int64_t rows;
  const char* panel;
  int64_t panel_size, first_line;  // In bytes.
  int64_t vectors;
  int64_t dilation;
  bool quantized;
} window_rows;

// `size` and `stride` are 0 for a window of any shape. Others are padded by half at most.
NK_INLINE void filter_tile(const window_rows* w, int64_t x, char* output, int64_t output_stride,
                           const int pixels, const int size, const int stride) {
  const nk_depthwise_params* p = w->params;
  const int64_t pixel_stride = p->input_strides.pixel_stride, step = w->dilation * pixel_stride;
  const int inputs = (pixels - 1) * stride + size;
  bool inside[2 * NK_MAX_MR + 8];
  NK_UNROLL for (int j = 0; j < inputs; j++) {
    const bool at_edge = j < size / 2 || j >= inputs - size / 2;
    inside[j] = !at_edge || (uint64_t)(x + j * w->dilation) < (uint64_t)p->width;
  }
  const vf low = vf_splat(p->epilogue.low), high = vf_splat(p->epilogue.high);
  const char* input = w->input + x * pixel_stride;
  const char* panel = w->panel;
  for (int64_t vectors = w->vectors; vectors > 0; vectors--) {
    const vf bias = vf_load((const float*)panel), start = w->quantized ? vf_splat(0) : bias;
    vf sums[NK_MAX_MR];
    NK_UNROLL for (int i = 0; i < pixels; i++) sums[i] = start;

    const float* line = (const float*)(panel + w->first_line);
    for (int64_t rows = w->rows, row = w->first_row; rows > 0; rows--) {
      const char* from = input + row;
      vf weights[8];
      NK_UNROLL for (int k = 0; k < size; k++, line += NK_LANES) weights[k] = vf_load(line);
      NK_UNROLL for (int j = 0; j < inputs; j++, from += step) {
        if (__builtin_expect(!inside[j], false)) continue;
        vf value = vf_load((const float*)from);
        NK_KEEP_IN_REGISTER(value);
        NK_UNROLL for (int k = 0; k < size; k++) {
          const int i = (j - k) / stride;
          if (j >= k && (j - k) % stride == 0 && i < pixels)
            sums[i] = vf_fma(value, weights[k], sums[i]);
        }
      }
      for (int64_t k = 0; size == 0 && k < p->columns.size; k++, line += NK_LANES, from += step) {
        const int64_t first = x + k * w->dilation;
        if (first >= 0 && first + (pixels - 1) * p->columns.stride < p->width) {
          const vf weight = vf_load(line);
          const char* at = from;
          NK_UNROLL for (int i = 0; i < pixels; i++, at += p->columns.stride * pixel_stride) {
            sums[i] = vf_fma(vf_load((const float*)at), weight, sums[i]);
          }
          continue;
        }
        NK_UNROLL for (int i = 0; i < pixels; i++) {
          const int64_t shift = i * p->columns.stride;
          if ((uint64_t)(first + shift) >= (uint64_t)p->width) continue;
          sums[i] =
              vf_fma(vf_load((const float*)(from + shift * pixel_stride)), vf_load(line), sums[i]);
        }
      }
      if ((row += w->row_step) >= w->ring_size) row -= w->ring_size;
    }

    char* to = output;
    if (w->quantized) {
      NK_UNROLL for (int i = 0; i < pixels; i++, to += output_stride) {
        vi_store((int32_t*)to, vi_add(vi_round(sums[i]), (vi)bias));
      }
    } else {
      NK_UNROLL for (int i = 0; i < pixels; i++, to += output_stride) {
        vf_store((float*)to, vf_clamp(sums[i], low, high));
      }
    }
    input += sizeof(vf);
    output += sizeof(vf);
    panel += w->panel_size;
  }
}

// A lone pixel, as a streaming model has, needs several vectors to hide the latency of its sums.
NK_INLINE void filter_vectors(const window_rows* w, int64_t x, int64_t first, char* output,
                              const int vectors) {
  const nk_depthwise_params* p = w->params;
  const char* panel = w->panel + first * w->panel_size;
  vf sums[LONE_VECTORS];
  NK_UNROLL for (int v = 0; v < vectors; v++) {
    sums[v] = w->quantized ? vf_splat(0) : vf_load((const float*)(panel + v * w->panel_size));
  }
  const char* line = panel + w->first_line;
  const int64_t columns = p->columns.size, pixel_stride = p->input_strides.pixel_stride;
  for (int64_t rows = w->rows, row = w->first_row; rows > 0; rows--) {
    for (int64_t k = 0, at = x; k < columns; k++, at += w->dilation, line += sizeof(vf)) {
      if ((uint64_t)at >= (uint64_t)p->width) continue;
      const float* from = (const float*)(w->input + row + at * pixel_stride) + first * NK_LANES;
      NK_UNROLL for (int v = 0; v < vectors; v++) {
        const vf weight = vf_load((const float*)(line + v * w->panel_size));
        sums[v] = vf_fma(vf_load(from + v * NK_LANES), weight, sums[v]);
      }
    }
    if ((row += w->row_step) >= w->ring_size) row -= w->ring_size;
  }
  const vf low = vf_splat(p->epilogue.low), high = vf_splat(p->epilogue.high);
  NK_UNROLL for (int v = 0; v < vectors; v++) {
    const vi bias = (vi)vf_load((const float*)(panel + v * w->panel_size));
    const vf result =
        w->quantized ? (vf)vi_add(vi_round(sums[v]), bias) : vf_clamp(sums[v], low, high);
    vf_store((float*)output + (first + v) * NK_LANES, result);
  }
}

static void filter_pixel(const window_rows* w, int64_t x, char* output) {
  int64_t v = 0;
  for (; v + LONE_VECTORS <= w->vectors; v += LONE_VECTORS) {
    filter_vectors(w, x, v, output, LONE_VECTORS);
  }
  for (; v + LONE_VECTORS / 2 <= w->vectors; v += LONE_VECTORS / 2) {
    filter_vectors(w, x, v, output, LONE_VECTORS / 2);
  }
  for (; v < w->vectors; v++) filter_vectors(w, x, v, output, 1);
}

typedef void tile_function(const window_rows*, int64_t x, char* output, int64_t output_stride);

#define SHAPES(X) X(0, 0) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)
#define TILES(X, ...) \
  X(2, __VA_ARGS__)   \
  X(3, __VA_ARGS__)   \
  X(4, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__) X(7, __VA_ARGS__) X(8, __VA_ARGS__)
#define DEFINE_TILE(pixels, size, stride)                                                  \
  static void tile_##pixels##_##size##_##stride(const window_rows* w, int64_t x, char* to, \
                                                int64_t to_stride) {                       \
    filter_tile(w, x, to, to_stride, pixels, size, stride);                                \
  }
#define LIST_TILE(pixels, size, stride) [pixels] = tile_##pixels##_##size##_##stride,
#define DEFINE_SHAPE(size, stride) TILES(DEFINE_TILE, size, stride)
#define LIST_SHAPE(size, stride) {size, stride, {TILES(LIST_TILE, size, stride)}},

SHAPES(DEFINE_SHAPE)

typedef struct {
  int size, stride;
  tile_function* tiles[NK_MAX_MR + 1];
} shape;

static const shape shapes[] = {SHAPES(LIST_SHAPE)};

static const shape* shape_for(nk_window columns) {
  const bool fits = nk_max(columns.before, columns.after) <= columns.size / 2 * columns.dilation &&
                    (columns.stride == 1 || columns.dilation == 1);
  for (size_t i = 1; fits && i < sizeof shapes / sizeof *shapes; i++) {
    if (shapes[i].size == columns.size && shapes[i].stride == columns.stride) return &shapes[i];
  }
  return &shapes[0];
}

static window_rows rows_for(const nk_depthwise_params* p, int64_t y) {
  const nk_window rows = p->rows;
  const int64_t top = y * rows.stride - rows.before, row_stride = p->input_strides.row_stride;
  int64_t first = 0, end = rows.size;
  while (first < end && top + first * rows.dilation < 0) first++;
  while (first < end && top + (end - 1) * rows.dilation >= p->height) end--;
  return (window_rows){
      .params = p,
      .first_row = (top + first * rows.dilation) % p->ring_rows * row_stride,
      .row_step = rows.dilation * row_stride,
      .ring_size = p->ring_rows * row_stride,
      .rows = end - first,
      .panel_size = (1 + rows.size * p->columns.size) * sizeof(vf),
      .first_line = (1 + first * p->columns.size) * sizeof(vf),
      .dilation = p->columns.dilation,
      .quantized = p->epilogue.format != NK_FORMAT_FLOAT32,
  };
}

NK_TILED_KERNEL(depthwise, nk_depthwise_params, 1, NK_LANES) {
  const shape* chosen = shape_for(p->columns);
  const int64_t phases = chosen->size == 0 ? 1 : p->columns.dilation;
  const int64_t advance = phases * p->columns.stride;
  nk_sink sink;
  for (int64_t y = range.row_begin; y < range.row_end; y++) {
    window_rows w = rows_for(p, y);
    for (int64_t first = range.channel_begin; first < range.channel_end;
         first += NK_SINK_CHANNELS) {
      const int64_t channels = nk_min(range.channel_end - first, NK_SINK_CHANNELS);
      const int64_t offset = first * nk_format_size(p->epilogue.format);
      w.input = (const char*)args[NK_ARG_INPUT] + first * sizeof(float);
      w.panel = (const char*)args[NK_ARG_FILTER] + first / NK_LANES * w.panel_size;
      w.vectors = nk_ceil_div(channels, NK_LANES);
      for (int64_t phase = 0; phase < nk_min(phases, p->output_width); phase++) {
        nk_sink_open(&sink, &p->epilogue, args,
                     (nk_span){y, phase, phases, first, channels, offset});
        int64_t x = phase * p->columns.stride - p->columns.before;
        for (int64_t left = nk_ceil_div(p->output_width - phase, phases); left > 0;) {
          const int64_t pixels = nk_next_part(left, NK_MAX_MR);
          char* output = nk_sink_take(&sink, pixels);
          if (pixels == 1) {
            filter_pixel(&w, x, output);
          } else {
            chosen->tiles[pixels](&w, x, output, sink.stride);
          }
          x += pixels * advance;
          left -= pixels;
        }
        nk_sink_close(&sink);
      }
    }
  }
  return NK_STATUS_OK;
}

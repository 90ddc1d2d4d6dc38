// Convolution as a matrix product, written once for float32 and int8.
//
// The including file defines `vsum`, a vector of sums, DEPTH, the elements in a 32-bit word, and
//   multiply_add(sums, inputs, weights)    on vectors of words
//   clamp_sums(sums, epilogue)
#include "kernels_c/filter/epilogue.h"
#include "kernels_c/filter/panels.h"

// A lone pixel needs this many sums to hide the latency of adding to them.
enum { LONE_VECTORS = 8, LONE_PANELS = LONE_VECTORS / NK_PANEL_VECTORS, MAX_STRIP = 128 };

// Some pixels on their way through a panel.
typedef struct {
  const nk_gemm_params* params;
  const char* const* inputs;
  const int32_t* pixel_biases;  // Or NULL.
  const char* panel;
  int64_t panel_size, run_size;
} product;

NK_INLINE vsum load_words(const char* from) { return (vsum)vf_load((const float*)from); }

NK_INLINE vsum splat_word(const char* from) {
  __typeof__((vsum){0}[0]) word;
  memcpy(&word, from, sizeof word);
  return word - (vsum){0};
}

// Vectors beyond a panel's own come from the panels that follow.
NK_INLINE vsum load_line(const char* line, int vector, int64_t panel_size) {
  return load_words(line + vector / NK_PANEL_VECTORS * panel_size +
                    vector % NK_PANEL_VECTORS * sizeof(vsum));
}

NK_INLINE void multiply_tile(const product* t, char* output, int64_t stride, const int pixels,
                             const int vectors) {
  const nk_gemm_params* p = t->params;
  const int64_t line_size = nk_min(vectors, NK_PANEL_VECTORS) * sizeof(vsum);
  const char* line = t->panel;
  const char* inputs[NK_TILE_PIXELS];
  vsum sums[NK_TILE_PIXELS][LONE_VECTORS];
  NK_UNROLL for (int i = 0; i < pixels; i++) {
    inputs[i] = t->inputs[i];
    NK_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] = load_line(line, v, t->panel_size);
  }

  for (int64_t row = 0; row < p->run_rows; row++) {
    for (int64_t column = 0; column < p->run_columns; column++) {
      int64_t offset = nk_offset(p->run_strides, row, column);
      const int64_t end = offset + t->run_size;
      do {
        line += line_size;
        vsum weights[LONE_VECTORS];
        NK_UNROLL for (int v = 0; v < vectors; v++) weights[v] = load_line(line, v, t->panel_size);
        NK_UNROLL for (int i = 0; i < pixels; i++) {
          const vsum input = splat_word(inputs[i] + offset);
          NK_UNROLL for (int v = 0; v < vectors; v++) {
            sums[i][v] = multiply_add(sums[i][v], input, weights[v]);
          }
        }
      } while ((offset += 4) != end);
    }
  }

  NK_UNROLL for (int i = 0; i < pixels; i++) {
    NK_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] = clamp_sums(sums[i][v], &p->epilogue);
  }
  if (DEPTH == 4 && t->pixel_biases != NULL) {
    NK_UNROLL for (int i = 0; i < pixels; i++) {
      NK_UNROLL for (int v = 0; v < vectors; v++) {
        sums[i][v] = (vsum)vi_add((vi)sums[i][v], vi_splat(t->pixel_biases[i]));
      }
    }
  }
  NK_UNROLL for (int i = 0; i < pixels; i++, output += stride) {
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      vf_store((float*)output + v * NK_LANES, (vf)sums[i][v]);
    }
  }
}

typedef void tile_function(const product*, char* output, int64_t stride);

#define SIX_TILES(X, vectors) \
  X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#define EIGHT_TILES(X, vectors) SIX_TILES(X, vectors) X(7, vectors) X(8, vectors)
#if NK_PANEL_VECTORS == 4
#define TILES(X) EIGHT_TILES(X, 1) EIGHT_TILES(X, 2) EIGHT_TILES(X, 3) SIX_TILES(X, 4) X(1, 8)
#else
#define TILES(X) EIGHT_TILES(X, 1) SIX_TILES(X, 2) X(1, 8)
#endif

#define DEFINE_TILE(pixels, vectors)                                                      \
  static void tile_##pixels##x##vectors(const product* t, char* output, int64_t stride) { \
    multiply_tile(t, output, stride, pixels, vectors);                                    \
  }
#define LIST_TILE(pixels, vectors) [vectors][pixels] = tile_##pixels##x##vectors,

TILES(DEFINE_TILE)
static tile_function* const tiles[LONE_VECTORS + 1][NK_TILE_PIXELS + 1] = {TILES(LIST_TILE)};

// What takes the filter's zero point out of a pixel's sums, where packing could not.
NK_INLINE int32_t pixel_bias(const nk_gemm_params* p, const char* input) {
  uint32_t sum = 0;
  for (int64_t row = 0; row < p->run_rows; row++) {
    for (int64_t column = 0; column < p->run_columns; column++) {
      const char* run = input + nk_offset(p->run_strides, row, column);
      sum += nk_sum_operands((const nk_operand*)run, p->run_length);
    }
  }
  return (int32_t)(sum * -nk_weight_zero(p->filter_zero_point));
}

// Takes `count` pixels, evenly spaced in the output, through the panels [panel, end) of a group.
static void multiply_strip(const nk_gemm_params* p, void* const* args, int64_t first_pixel,
                           int64_t count, int64_t group, int64_t panel, int64_t end) {
  const int64_t y = first_pixel / p->width, x = first_pixel % p->width;
  const char* inputs[MAX_STRIP];
  const char* row = args[NK_ARG_INPUT];
  row += group * p->input_group_stride + y * p->input_strides.row_stride;
  for (int64_t i = 0, column = x; i < count; i++) {
    inputs[i] = row + column * p->input_strides.pixel_stride;
    if (++column == p->width) column = 0, row += p->input_strides.row_stride;
  }
  int32_t biases[MAX_STRIP];
  const bool biased = DEPTH > 1 && nk_weight_zero(p->filter_zero_point) != 0;
  for (int64_t i = 0; biased && i < count; i++) biases[i] = pixel_bias(p, inputs[i]);

  const int64_t run_size = nk_ceil_div(p->run_length, DEPTH) * 4;
  const int64_t output_size = 4 + p->run_rows * p->run_columns * run_size;
  product t = {.params = p, .panel_size = NK_PANEL * output_size, .run_size = run_size};
  nk_sink sink;
  while (panel < end) {
    const int64_t first = panel * NK_PANEL, left = nk_min(p->outputs, end * NK_PANEL) - first;
    const int panels = count == 1 && left >= LONE_PANELS * NK_PANEL ? LONE_PANELS : 1;
    const int64_t channels = nk_min(left, panels * NK_PANEL);
    const int64_t vectors = nk_ceil_div(channels, NK_LANES);
    const int64_t most = vectors == NK_PANEL_VECTORS ? NK_PANEL_PIXELS : NK_TILE_PIXELS;
    const int64_t offset =
        group * p->output_group_stride + first * nk_format_size(p->epilogue.format);
    const nk_span span = {y, x, 1, group * p->outputs + first, channels, offset};
    t.panel = args[NK_ARG_FILTER];
    t.panel += (group * nk_whole_vectors(p->outputs) + first) * output_size;
    nk_sink_open(&sink, &p->epilogue, args, span);
    for (int64_t i = 0, pixels; i < count; i += pixels) {
      pixels = nk_next_part(count - i, most);
      t.inputs = inputs + i;
      t.pixel_biases = biased ? biases + i : NULL;
      tiles[vectors][pixels](&t, nk_sink_take(&sink, pixels), sink.stride);
    }
    nk_sink_close(&sink);
    panel += panels;
  }
}

NK_INLINE nk_status multiply(const nk_gemm_params* p, void* const* args, nk_range range) {
  const nk_strides strides = p->epilogue.strides;
  const bool rows_adjoin = strides.row_stride == p->width * strides.pixel_stride;
  const int64_t panels = nk_ceil_div(p->outputs, NK_PANEL);
  for (int64_t group = range.channel_begin / panels; group * panels < range.channel_end; group++) {
    const int64_t begin = nk_max(range.channel_begin - group * panels, 0);
    const int64_t end = nk_min(range.channel_end - group * panels, panels);
    for (int64_t pixel = range.row_begin, count; pixel < range.row_end; pixel += count) {
      count = range.row_end - pixel;
      if (!rows_adjoin) count = nk_min(count, p->width - pixel % p->width);
      count = nk_next_part(count, nk_min(p->strip, MAX_STRIP));
      multiply_strip(p, args, pixel, count, group, begin, end);
    }
  }
  return NK_STATUS_OK;
}

// Convolution as a matrix product, written once for float32 and int8.
//
// The including file defines `vsum`, a vector of sums, DEPTH, the elements in a 32-bit word, and
//   multiply_add(sums, inputs, weights)    on vectors of words
//   clamp_sums(sums, epilogue)
#include "kernels_c/filter/epilogue.h"
#include "kernels_c/filter/panels.h"

// A lone pixel needs this many sums to hide the latency of adding to them.
enum { LONE_VECTORS = 8, MAX_STRIP = 128 };

// Some pixels on their way through a panel.
typedef struct {
  const nk_gemm_params* params;
  const char* const* inputs;
  const int32_t* pixel_biases;  // Or NULL.
  int64_t group_offset;         // Of the inputs.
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
      int64_t offset = t->group_offset + nk_offset(p->run_strides, row, column);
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

// Pixels that are evenly spaced in the output.
typedef struct {
  int64_t y, x, count;
  const char* inputs[MAX_STRIP];
} strip;

// Takes a strip through the outputs [first, end) of a group.
static void multiply_strip(const nk_gemm_params* p, void* const* args, const strip* s,
                           int64_t group, int64_t first, int64_t end) {
  const int64_t run_size = nk_ceil_div(p->run_length, DEPTH) * 4;
  const int64_t output_size = 4 + p->run_rows * p->run_columns * run_size;
  product t = {.params = p,
               .group_offset = group * p->input_group_stride,
               .panel_size = NK_PANEL * output_size,
               .run_size = run_size};
  int32_t biases[MAX_STRIP];
  const bool biased = DEPTH > 1 && nk_weight_zero(p->filter_zero_point) != 0;
  for (int64_t i = 0; biased && i < s->count; i++) {
    biases[i] = pixel_bias(p, s->inputs[i] + t.group_offset);
  }

  nk_sink sink;
  for (int64_t channels; first < end; first += channels) {
    const bool lone = s->count == 1 && end - first >= LONE_VECTORS * NK_LANES;
    channels = lone ? LONE_VECTORS * NK_LANES : nk_min(end - first, NK_PANEL);
    const int64_t vectors = nk_ceil_div(channels, NK_LANES);
    const int64_t most = vectors == NK_PANEL_VECTORS ? NK_PANEL_PIXELS : NK_TILE_PIXELS;
    const int64_t offset =
        group * p->output_group_stride + first * nk_format_size(p->epilogue.format);
    const nk_span span = {s->y, s->x, 1, group * p->outputs + first, channels, offset};
    t.panel = args[NK_ARG_FILTER];
    t.panel += (group * nk_whole_vectors(p->outputs) + first) * output_size;
    nk_sink_open(&sink, &p->epilogue, args, span);
    for (int64_t i = 0, pixels; i < s->count; i += pixels) {
      pixels = nk_next_part(s->count - i, most);
      t.inputs = s->inputs + i;
      t.pixel_biases = biased ? biases + i : NULL;
      tiles[vectors][pixels](&t, nk_sink_take(&sink, pixels), sink.stride);
    }
    nk_sink_close(&sink);
  }
}

NK_INLINE nk_status multiply(const nk_gemm_params* p, void* const* args, nk_range range) {
  const nk_strides strides = p->epilogue.strides;
  const bool rows_adjoin = strides.row_stride == p->width * strides.pixel_stride;
  const int64_t panels = nk_ceil_div(p->outputs, NK_PANEL),
                first_group = range.channel_begin / panels;
  int64_t y = range.row_begin / p->width, x = range.row_begin % p->width;
  strip s;
  for (int64_t left = range.row_end - range.row_begin; left > 0; left -= s.count) {
    s.y = y, s.x = x;
    s.count = rows_adjoin ? left : nk_min(left, p->width - x);
    s.count = nk_next_part(s.count, nk_min(p->strip, MAX_STRIP));
    for (int64_t i = 0; i < s.count; i++) {
      s.inputs[i] = (const char*)args[NK_ARG_INPUT] + nk_offset(p->input_strides, y, x);
      if (++x == p->width) x = 0, y++;
    }
    for (int64_t group = first_group; group * panels < range.channel_end; group++) {
      const int64_t first = nk_max(range.channel_begin - group * panels, 0) * NK_PANEL;
      const int64_t end = nk_min((range.channel_end - group * panels) * NK_PANEL, p->outputs);
      multiply_strip(p, args, &s, group, first, end);
    }
  }
  return NK_STATUS_OK;
}

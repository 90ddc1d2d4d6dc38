// Convolution as a matrix product, written once for float32 and int8.
//
// The including file defines `vsum`, a vector of sums, DEPTH, the elements in a 32-bit word, and
//   multiply_add(sums, inputs, weights)    on vectors of words
//   clamp_sums(sums, epilogue)
#include "kernels_c/filter/strips.h"

// A lone pixel needs this many sums to hide the latency of adding to them.
enum { LONE_VECTORS = 8 };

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

static void multiply_strip(const nk_gemm_params* p, void* const* args, const nk_strip* s) {
  product t = {.params = p,
               .group_offset = s->group * p->input_group_stride,
               .panel_size = NK_PANEL * 4 * p->lines,
               .run_size = nk_ceil_div(p->run_length, DEPTH) * 4};
  int32_t biases[NK_MAX_STRIP];
  const bool biased = DEPTH > 1 && nk_weight_zero(p->filter_zero_point) != 0;
  for (int64_t i = 0; biased && i < s->count; i++) {
    biases[i] = nk_pixel_bias(p, s->inputs[i] + t.group_offset);
  }

  nk_sink sink;
  for (int64_t first = s->first, channels; first < s->end; first += channels) {
    const bool lone = s->count == 1 && s->end - first >= LONE_VECTORS * NK_LANES;
    channels = lone ? LONE_VECTORS * NK_LANES : nk_min(s->end - first, NK_PANEL);
    const int64_t vectors = nk_ceil_div(channels, NK_LANES);
    const int64_t most = vectors == NK_PANEL_VECTORS ? NK_PANEL_PIXELS : NK_TILE_PIXELS;
    t.panel = nk_open_panel(&sink, p, args, s, first, channels);
    for (int64_t i = 0, pixels; i < s->count; i += pixels) {
      pixels = nk_next_part(s->count - i, most);
      t.inputs = s->inputs + i;
      t.pixel_biases = biased ? biases + i : NULL;
      tiles[vectors][pixels](&t, nk_sink_take(&sink, pixels), sink.stride);
    }
    nk_sink_close(&sink);
  }
}

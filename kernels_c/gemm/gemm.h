// The GEMM and its microkernels, written once for float32 and int8.
//
// The including file defines INTEGER as 0 or 1, and WEIGHT_BITS if the microkernel is to widen
// weights as it loads them: see params.h.
#include "kernels_c/gemm/strips.h"
#include "kernels_c/simd/half.h"

#ifndef WEIGHT_BITS
#define WEIGHT_BITS (INTEGER ? 32 / NK_DOT_DEPTH : 32)
#endif

#if INTEGER
typedef vi vsum;
#define multiply_add vi_dot
#else
typedef vf vsum;
#define multiply_add vf_accumulate
#endif

enum {
  DEPTH = INTEGER ? NK_DOT_DEPTH : 1,  // Inputs to a word.
  WEIGHTS_SIZE = NK_LANES * DEPTH * WEIGHT_BITS / 8,
  HAS_ZERO_POINT = INTEGER && WEIGHT_BITS == 8,
  HAS_SCALES = !INTEGER && WEIGHT_BITS == 8,
  LONE_VECTORS = 8,  // A lone pixel needs this many sums to hide the latency of adding to them.
  UNROLLED = NK_LANES == 8 ? 4 : 1,  // Lines in a turn of the loop. Measured on AVX2 alone.
  // With 16 registers a needless prefetch costs 3%, so it has a microkernel of its own.
  ALWAYS_PREFETCHES = NK_REGISTERS == 32,
};

// The arguments of a microkernel: some rows of A, and a panel of B.
typedef struct {
  const nk_gemm_params* params;
  const char* const* inputs;
  const int32_t* pixel_biases;  // Or NULL.
  int64_t group_offset;         // Of the inputs.
  const char* panel;
  int64_t panel_size, runs, run_size;
  // From the end of a run to the next, and how much further it is after a row's last.
  int64_t column_gap, row_gap;
  // The strip's microkernels share the prefetching of the next panel, a step for each turn.
  const char* ahead;
  int64_t ahead_step;
} product;

NK_INLINE vsum splat_word(const char* from) {
  __typeof__((vsum){0}[0]) word;
  memcpy(&word, from, sizeof word);
  return word - (vsum){0};
}

// Vectors beyond a panel's own come from the panels that follow.
NK_INLINE vsum load_line(const char* line, int vector, int size, int64_t panel_size) {
  const void* from = line + vector / NK_NR_VECTORS * panel_size + vector % NK_NR_VECTORS * size;
  if (size == sizeof(vsum)) return (vsum)vf_load(from);
  if (INTEGER) return (vsum)vi_load_pairs(from);
  return (vsum)(WEIGHT_BITS == 8 ? vf_from_vi(vi_load_i8(from)) : vf_load_halves(from));
}

NK_INLINE void multiply_line(const product* t, vsum (*sums)[LONE_VECTORS],
                             const char* const* inputs, int64_t offset, const char** line,
                             const int pixels, const int vectors) {
  vsum weights[LONE_VECTORS];
  NK_UNROLL for (int i = 0; i < pixels; i++) {
    const vsum input = splat_word(inputs[i] + offset);
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      if (i == 0) weights[v] = load_line(*line, v, WEIGHTS_SIZE, t->panel_size);
      sums[i][v] = multiply_add(sums[i][v], input, weights[v]);
    }
  }
  *line += nk_min(vectors, NK_NR_VECTORS) * WEIGHTS_SIZE;
}

NK_INLINE void microkernel(const product* t, char* output, int64_t stride, const int pixels,
                           const int vectors, const bool prefetches) {
  const nk_gemm_params* p = t->params;
  const int64_t panel_vectors = nk_min(vectors, NK_NR_VECTORS);
  const char* scales = t->panel + panel_vectors * sizeof(vsum);
  const char *line = scales + HAS_SCALES * panel_vectors * sizeof(vsum), *ahead = t->ahead;
  const char* inputs[NK_MAX_MR];
  vsum sums[NK_MAX_MR][LONE_VECTORS];
  NK_UNROLL for (int i = 0; i < pixels; i++) {
    inputs[i] = t->inputs[i];
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      sums[i][v] = HAS_SCALES ? (vsum){0} : load_line(t->panel, v, sizeof(vsum), t->panel_size);
    }
  }

  // Counting less often leaves more of the core to a second thread on it.
  const int unrolled = pixels >= 4 ? UNROLLED : 1;
  int64_t offset = t->group_offset;
  for (int64_t runs = t->runs, column = p->run_columns; runs > 0; runs--) {
    const int64_t end = offset + t->run_size;
    if (unrolled > 1) {
      for (; offset <= end - 4 * unrolled; offset += 4 * unrolled) {
        NK_OPAQUE(offset);
        if (prefetches) __builtin_prefetch(ahead += t->ahead_step, 0, 2);
        NK_UNROLL for (int k = 0; k < unrolled; k++) {
          multiply_line(t, sums, inputs, offset + 4 * k, &line, pixels, vectors);
        }
      }
    }
    for (; offset != end; offset += 4) {
      NK_OPAQUE(offset);
      if (prefetches && UNROLLED == 1) __builtin_prefetch(ahead += t->ahead_step, 0, 2);
      multiply_line(t, sums, inputs, offset, &line, pixels, vectors);
    }
    offset += t->column_gap;
    if (--column == 0) column = p->run_columns, offset += t->row_gap;
  }

  const vf low = vf_splat(p->epilogue.low), high = vf_splat(p->epilogue.high);
  if (HAS_ZERO_POINT && t->pixel_biases != NULL) {
    NK_UNROLL for (int i = 0; i < pixels; i++) {
      NK_UNROLL for (int v = 0; v < vectors; v++) {
        sums[i][v] = (vsum)vi_add((vi)sums[i][v], vi_splat(t->pixel_biases[i]));
      }
    }
  }
  NK_UNROLL for (int i = 0; i < pixels; i++, output += stride) {
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      vf bits = (vf)sums[i][v];
      if (HAS_SCALES) {
        const vf bias = (vf)load_line(t->panel, v, sizeof(vsum), t->panel_size);
        bits = vf_fma(bits, (vf)load_line(scales, v, sizeof(vsum), t->panel_size), bias);
      }
      vf_store((float*)output + v * NK_LANES, INTEGER ? bits : vf_clamp(bits, low, high));
    }
  }
}

typedef void microkernel_function(const product*, char* output, int64_t stride);

#define EIGHT_TILES(X, vectors) NK_EACH_HEIGHT(X, vectors) X(7, vectors) X(8, vectors)
#if NK_NR_VECTORS == 4
#define TILES(X) EIGHT_TILES(X, 1) EIGHT_TILES(X, 2) EIGHT_TILES(X, 3) NK_EACH_HEIGHT(X, 4) X(1, 8)
#else
#define TILES(X) EIGHT_TILES(X, 1) NK_EACH_HEIGHT(X, 2) X(1, 4) X(1, 6) X(1, 8)
#endif

#define DEFINE_TILE(pixels, vectors)                                                      \
  static void tile_##pixels##x##vectors(const product* t, char* output, int64_t stride) { \
    microkernel(t, output, stride, pixels, vectors, ALWAYS_PREFETCHES&& pixels > 1);      \
  }
#define LIST_TILE(pixels, vectors) [vectors][pixels] = tile_##pixels##x##vectors,

TILES(DEFINE_TILE)
static microkernel_function* const microkernels[LONE_VECTORS + 1][NK_MAX_MR + 1] = {
    TILES(LIST_TILE)};

static void prefetching_tile(const product* t, char* output, int64_t stride) {
  microkernel(t, output, stride, NK_MR, NK_NR_VECTORS, true);
}

static void multiply_strip(const nk_gemm_params* p, void* const* args, const nk_strip* s) {
  product t;  // An initialiser would clear it first, which shows in a small layer's time.
  t.params = p;
  t.group_offset = s->group * p->input_group_stride;
  t.panel_size = NK_NR * p->output_size;
  t.runs = p->run_rows * p->run_columns;
  t.run_size = nk_ceil_div(p->run_length, DEPTH) * 4;
  t.ahead_step = 0;
  t.column_gap = p->run_strides.pixel_stride - t.run_size;
  t.row_gap = nk_offset(p->run_strides, 1, -p->run_columns);
  int32_t biases[NK_MAX_STRIP];
  const bool biased = HAS_ZERO_POINT && p->filter_zero_point != 0;
  for (int64_t i = 0; biased && i < s->count; i++) {
    biases[i] = nk_pixel_bias(p, s->inputs[i] + t.group_offset);
  }

  nk_sink sink;
  for (int64_t first = s->first, channels; first < s->end; first += channels) {
    const int64_t left = s->end - first;
    channels = nk_min(left, NK_NR);
    if (s->count == 1 && left > NK_NR) {
      channels = nk_min(left / NK_NR * NK_NR, LONE_VECTORS * NK_LANES);
    }
    const int64_t vectors = nk_ceil_div(channels, NK_LANES);
    const int64_t mr = vectors == NK_NR_VECTORS ? NK_MR : NK_MAX_MR;
    t.panel = nk_open_panel(&sink, p, args, s, first, channels);
    t.ahead = t.panel;
    if (p->prefetches) {
      t.ahead += vectors * NK_LANES * p->output_size;
      t.ahead_step = UNROLLED * NK_NR_VECTORS * WEIGHTS_SIZE * mr / s->count;
    }
    for (int64_t i = 0, pixels; i < s->count; i += pixels) {
      pixels = nk_next_part(s->count - i, mr);
      t.inputs = s->inputs + i;
      t.pixel_biases = biased ? biases + i : NULL;
      const bool is_whole = pixels == NK_MR && vectors == NK_NR_VECTORS;
      const bool prefetches = !ALWAYS_PREFETCHES && UNROLLED > 1 && p->prefetches && is_whole;
      microkernel_function* tile = prefetches ? prefetching_tile : microkernels[vectors][pixels];
      tile(&t, nk_sink_take(&sink, pixels), sink.stride);
      t.ahead += t.ahead_step * p->output_size / (UNROLLED * WEIGHTS_SIZE / NK_LANES);
    }
    nk_sink_close(&sink);
  }
}

#define GEMM_KERNEL(name)                               \
  NK_TILED_KERNEL(name, nk_gemm_params, NK_MR, NK_NR) { \
    nk_each_strip(p, args, range, multiply_strip);      \
    return NK_STATUS_OK;                                \
  }

// GEMV: the int8 product for a few rows, which is bound by how fast the weights arrive.
//
// It reads its input as stored, and its weights once and in order, at 8, 4 or 2 bits each. Every
// row uses a panel while that is in the cache.
#define NK_NR_VECTORS NK_GEMV_NR_VECTORS
#include "kernels_c/gemm/strips.h"

enum { MAX_DEPTH = 16 };  // The inputs that meet one word of weights.

typedef struct {
  const int8_t* inputs;
  int8_t tail[MAX_DEPTH];  // The inputs of a last, partial word, and then zeros.
  int32_t excess;          // What narrow weights add to each sum, by being stored unsigned.
} row;

NK_INLINE void read_row(row* to, const int8_t* inputs, int64_t k, const int bits) {
  const int depth = 32 / bits;
  *to = (row){.inputs = inputs};
  for (int i = 0; i < k % depth; i++) to->tail[i] = inputs[k - k % depth + i];
  if (bits < 8) {
    uint32_t sum = (uint32_t)(nk_ceil_div(k, depth) * depth * NK_BYTE_OFFSET);
    for (int64_t i = 0; i < k; i++) sum += (uint32_t)inputs[i];
    to->excess = (int32_t)(sum << (bits - 1));
  }
}

// Sixteen weights of 2 bits to a lane.
NK_INLINE vi dot_crumbs(vi sums, const int32_t* words, vi weights) {
  vi products = {0};
  NK_UNROLL for (int i = 0; i < 4; i++) {
    const vi inputs = vi_splat(words[i]), crumbs = weights >> 2 * i & 0x03030303;
    if (NK_DOT_DEPTH == 4) sums = vi_dot_bytes(sums, inputs, crumbs);
    if (NK_DOT_DEPTH == 2) products = vi_dot_short(products, crumbs, inputs);
  }
  return vi_add(sums, vi_finish_short(products));
}

NK_INLINE void microkernel(const row* a, int64_t k, const int32_t* line, int32_t* to,
                           const int vectors, const int bits) {
  const int depth = 32 / bits;
  vi sums[NK_NR_VECTORS];
  NK_UNROLL for (int v = 0; v < vectors; v++) sums[v] = vi_load(line + v * NK_LANES);
  for (const int8_t* inputs = a->inputs; k > 0; k -= depth, inputs += depth) {
    int32_t words[MAX_DEPTH / 4] = {0};
    memcpy(words, k < depth ? a->tail : inputs, depth);
    const vi first = vi_splat(words[0]), second = vi_splat(words[1]);
    line += vectors * NK_LANES;
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      const vi weights = vi_load(line + v * NK_LANES);
      if (bits == 8) sums[v] = vi_dot_bytes(sums[v], first, weights);
      if (bits == 4) sums[v] = vi_dot_nibbles(sums[v], first, second, weights);
      if (bits == 2) sums[v] = dot_crumbs(sums[v], words, weights);
    }
  }
  const vi excess = vi_splat(bits < 8 ? a->excess : 0);
  NK_UNROLL for (int v = 0; v < vectors; v++) vi_store(to + v * NK_LANES, vi_sub(sums[v], excess));
}

// Without a dot product, a tile of rows shares the unpacking of narrow weights, and sums in 16
// bits.
enum { TILE_ROWS = 4, TILE_VECTORS = 2 };

NK_INLINE void tile_word(vi (*sums)[TILE_VECTORS], const row* a, int64_t at, const bool is_tail,
                         const int32_t* line, const int bits) {
  NK_UNROLL for (int shift = 0; shift < 8; shift += bits) {
    vi weights[TILE_VECTORS];
    NK_UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
      weights[v] = vi_load(line + v * NK_LANES) >> shift & ((1 << bits) - 1) * 0x01010101;
    }
    NK_UNROLL for (int i = 0; i < TILE_ROWS; i++) {
      int32_t word;
      memcpy(&word, (is_tail ? a[i].tail : a[i].inputs + at) + shift / bits * 4, sizeof word);
      NK_UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
        sums[i][v] = vi_dot_short(sums[i][v], weights[v], vi_splat(word));
      }
    }
  }
}

// For some vectors of a whole panel. `stride` counts words.
NK_INLINE void tile(const row* a, int64_t k, const int32_t* line, int32_t* to, int64_t stride,
                    const int bits) {
  const int depth = 32 / bits, max_inputs = bits == 4 ? 32 : 128;  // Of a short sum.
  NK_UNROLL for (int i = 0; i < TILE_ROWS; i++) {
    NK_UNROLL for (int n = 0; n < TILE_VECTORS * NK_LANES; n += NK_LANES) {
      vi_store(to + i * stride + n, vi_sub(vi_load(line + n), vi_splat(a[i].excess)));
    }
  }
  for (int64_t at = 0; at < k;) {
    const int64_t end = nk_min(at + max_inputs, k);
    vi sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (; at + depth <= end; at += depth) tile_word(sums, a, at, false, line += NK_NR, bits);
    if (at < end) tile_word(sums, a, at = end, true, line + NK_NR, bits);
    NK_UNROLL for (int i = 0; i < TILE_ROWS; i++) {
      NK_UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
        int32_t* total = to + i * stride + v * NK_LANES;
        vi_store(total, vi_add(vi_load(total), vi_finish_short(sums[i][v])));
      }
    }
  }
}

NK_INLINE void multiply(const nk_gemm_params* p, void* const* args, const nk_strip* s,
                        const int bits) {
  const int64_t k = p->run_length;
  row rows[NK_MAX_STRIP];
  for (int64_t i = 0; i < s->count; i++) read_row(&rows[i], (const int8_t*)s->inputs[i], k, bits);

  nk_sink sink;
  for (int64_t first = s->first; first < s->end; first += NK_NR) {
    const int64_t channels = nk_min(s->end - first, NK_NR);
    const int32_t* panel = (const int32_t*)nk_open_panel(&sink, p, args, s, first, channels);
    const bool by_tiles = NK_DOT_DEPTH == 2 && bits < 8 && channels == NK_NR;
    int64_t i = 0;
    for (; by_tiles && i + TILE_ROWS <= s->count; i += TILE_ROWS) {
      int32_t* sums = (int32_t*)nk_sink_take(&sink, TILE_ROWS);
      for (int n = 0; n < NK_NR; n += TILE_VECTORS * NK_LANES) {
        tile(&rows[i], k, panel + n, sums + n, sink.stride / 4, bits);
      }
    }
    for (; i < s->count; i++) {
      int32_t* sums = (int32_t*)nk_sink_take(&sink, 1);
      NK_UNROLL for (int vectors = NK_NR_VECTORS; vectors > 0; vectors--) {
        if (vectors == nk_ceil_div(channels, NK_LANES)) {
          microkernel(&rows[i], k, panel, sums, vectors, bits);
        }
      }
    }
    nk_sink_close(&sink);
  }
}

#define GEMV_KERNEL(name, bits)                                                             \
  static void name##_strip(const nk_gemm_params* p, void* const* args, const nk_strip* s) { \
    multiply(p, args, s, bits);                                                             \
  }                                                                                         \
  NK_TILED_KERNEL(name, nk_gemm_params, NK_MAX_MR, NK_NR) {                                 \
    nk_each_strip(p, args, range, name##_strip);                                            \
    return NK_STATUS_OK;                                                                    \
  }

GEMV_KERNEL(gemv_i8, 8)
GEMV_KERNEL(gemv_i4, 4)
GEMV_KERNEL(gemv_i2, 2)

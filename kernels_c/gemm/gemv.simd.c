// GEMV: the int8 product for a few rows, which is bound by how fast the weights arrive.
//
// It reads its input as stored, and its weights once and in order, at 8 or 4 bits each. Every row
// uses a panel while that is in the cache.
#define NK_NR_VECTORS NK_GEMV_NR_VECTORS
#include "kernels_c/gemm/strips.h"

enum { MAX_DEPTH = 8 };  // The inputs that meet one word of weights.

typedef struct {
  const int8_t* inputs;
  int8_t tail[MAX_DEPTH];  // The inputs of a last, partial word, and then zeros.
  int32_t excess;          // What 4-bit weights add to each sum, by being stored plus 8.
} row;

NK_INLINE void read_row(row* to, const int8_t* inputs, int64_t k, const int bits) {
  const int depth = 32 / bits;
  *to = (row){.inputs = inputs};
  for (int i = 0; i < k % depth; i++) to->tail[i] = inputs[k - k % depth + i];
  if (bits == 4) {
    uint32_t sum = (uint32_t)(nk_ceil_div(k, depth) * depth * NK_BYTE_OFFSET);
    for (int64_t i = 0; i < k; i++) sum += (uint32_t)inputs[i];
    to->excess = (int32_t)(sum * NK_NIBBLE_OFFSET);
  }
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
      sums[v] = bits == 4 ? vi_dot_nibbles(sums[v], first, second, weights)
                          : vi_dot_bytes(sums[v], first, weights);
    }
  }
  const vi excess = vi_splat(bits == 4 ? a->excess : 0);
  NK_UNROLL for (int v = 0; v < vectors; v++) vi_store(to + v * NK_LANES, vi_sub(sums[v], excess));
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
    for (int64_t i = 0; i < s->count; i++) {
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

// Dynamic range with 4-bit weights that have a scale for each block of inputs: see params.h.
//
// Integer sums last for only a step of 16 or 32 inputs, so it is the weights that stay in
// registers: a step's are unpacked once, and meet all the rows of a strip. One row makes it a GEMV.
#define NK_NR_VECTORS 4
#include "kernels_c/gemm/row_quantization.h"
#include "kernels_c/gemm/strips.h"
#include "kernels_c/simd/half.h"

enum {
  MAX_QUADS = NK_MAX_BLOCK_STEP / 4,  // A lane multiplies four inputs at once.
  MR = 4,
  HELD_VECTORS = NK_REGISTERS / 16,  // The weights take half of the registers.
  PREFETCH_DISTANCE = 2048,
};

NK_INLINE int step_of(int64_t block_size) {
  return block_size % NK_MAX_BLOCK_STEP ? NK_MAX_BLOCK_STEP / 2 : NK_MAX_BLOCK_STEP;
}

NK_INLINE vi splat_word(const char* from) {
  int32_t word;
  memcpy(&word, from, sizeof word);
  return vi_splat(word);
}

NK_INLINE void quantize_row(const float* x, int64_t length, char* to, const int step) {
  const row_quantization q = choose_quantization(x, length, true);
  memcpy(to, &(nk_row_scale){q.scale, (int32_t)q.zero_point}, sizeof(nk_row_scale));
  to += sizeof(nk_row_scale);
  for (const float* end = x + length; x < end; x += step, to += step + sizeof(int32_t)) {
    vi stored, total = {0};
    NK_WRITE_BYTES((int8_t*)to, 0, step,
                   (stored = quantize(vf_read(x + i, n), q), total += stored, stored));
    const int32_t start = nk_short_sum(vi_total_times(total, -NK_NIBBLE_OFFSET));
    memcpy(to + step, &start, sizeof start);
  }
}

NK_KERNEL(quantize_rows_blockwise, nk_quantize_rows_params) {
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const float* x = (const float*)((const char*)args[0] + row * p->input_stride);
    char* to = (char*)args[1] + row * p->output_stride;
    step_of(p->block_size) == 32 ? quantize_row(x, p->length, to, 32)
                                 : quantize_row(x, p->length, to, 16);
  }
  return NK_STATUS_OK;
}

// From eight signed nibbles in their order to a word as panels have it.
NK_INLINE vi interleave_nibbles(vi x) {
  nk_wrapping bits = (nk_wrapping)x ^ NK_NIBBLE_OFFSET * 0x11111111u;
  nk_wrapping moved = (bits ^ bits >> 8) & 0x0000FF00;
  bits ^= moved | moved << 8;
  moved = (bits ^ bits >> 4) & 0x00F000F0;
  return (vi)(bits ^ (moved | moved << 4));
}

// Packs a vector of outputs from `first` on, which is vector `v` of a panel that has `vectors`.
static void pack_vector(const nk_pack_params* p, void* const* args, int64_t first, char* panel,
                        int64_t v, int64_t vectors) {
  const int count = (int)nk_min(p->outputs - first, NK_LANES), step = step_of(p->block_size);
  const int64_t blocks = p->inputs / p->block_size;
  const char* from = (const char*)args[0] + first * p->inputs / 2;
  const uint16_t* all_scales = (const uint16_t*)args[2] + first * blocks;
  const vi ones = vi_splat(0x01010101);
  char* to = panel + 2 * vectors * sizeof(vf);
  vf total = {0};
  for (int64_t block = 0; block < blocks; block++) {
    nk_words scales = {0};
    for (int i = 0; i < count; i++) scales[i] = all_scales[i * blocks + block];
    memcpy(to + v * sizeof scales, &scales, sizeof scales);
    to += vectors * sizeof scales;
    for (int64_t k = 0; k < p->block_size; k += step, to += vectors * step / 8 * sizeof(vi)) {
      vi sums = vi_splat(nk_short_sum(-NK_NIBBLE_OFFSET * step));
      for (int word = 0; word < step / 8; word++, from += sizeof(int32_t)) {
        int32_t stored[NK_LANES] = {0};
        for (int i = 0; i < count; i++)
          memcpy(stored + i, from + i * p->inputs / 2, sizeof *stored);
        const vi x = interleave_nibbles(vi_load(stored));
        vi_store((int32_t*)to + (v * step / 8 + word) * NK_LANES, x);
        sums = vi_dot_short(sums, vi_low_nibbles(x) + vi_high_nibbles(x), ones);
      }
      // As the product rounds, so that a row of zeros gives exactly the bias.
      total = vf_fma(vf_from_vi(vi_finish_short(sums)), vf_from_halves(scales), total);
    }
  }
  const vf biases = args[1] ? vf_load_n((const float*)args[1] + first, count) : (vf){0};
  vf_store((float*)panel + v * NK_LANES, biases);
  vf_store((float*)panel + (vectors + v) * NK_LANES, total);
}

NK_KERNEL(pack_gemm_i4_blockwise, nk_pack_params) {
  for (int64_t index = range.channel_begin; index < range.channel_end; index++) {
    const int64_t first = index * NK_NR;
    const int64_t vectors = nk_ceil_div(nk_min(p->outputs - first, NK_NR), NK_LANES);
    char* panel = (char*)args[3] + first * p->output_size;
    for (int64_t v = 0; v < vectors; v++) {
      pack_vector(p, args, first + v * NK_LANES, panel, v, vectors);
    }
  }
  return NK_STATUS_OK;
}

// A step of some vectors of outputs.
typedef struct {
  vi quads[HELD_VECTORS][MAX_QUADS];
  vf scales[HELD_VECTORS];
} held_weights;

NK_INLINE void microkernel(const held_weights* w, const char* inputs, int64_t stride,
                           vf (*totals)[NK_NR_VECTORS], int64_t first, const int rows,
                           const int vectors, const int step) {
  vi sums[MR][HELD_VECTORS];
  NK_UNROLL for (int i = 0; i < rows; i++) {
    NK_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] = splat_word(inputs + i * stride + step);
  }
  NK_UNROLL for (int quad = 0; quad < step / 4; quad++) {
    NK_UNROLL for (int i = 0; i < rows; i++) {
      const vi x = splat_word(inputs + i * stride + 4 * quad);
      NK_UNROLL for (int v = 0; v < vectors; v++) {
        sums[i][v] = vi_dot_short(sums[i][v], w->quads[v][quad], x);
      }
    }
  }
  NK_UNROLL for (int i = 0; i < rows; i++) {
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      vf* total = &totals[i][first + v];
      *total = vf_fma(vf_from_vi(vi_finish_short(sums[i][v])), w->scales[v], *total);
    }
  }
}

// Adds a step's products to the totals of some vectors, from vector `first` of the panel on.
NK_INLINE void multiply_step(const char* scales, const char* words, const char* inputs,
                             int64_t stride, int64_t rows, vf (*totals)[NK_NR_VECTORS],
                             int64_t first, const int vectors, const int step) {
  held_weights w;
  words += first * step / 8 * sizeof(vi);
  NK_UNROLL for (int v = 0; v < vectors; v++) {
    w.scales[v] = vf_load_halves((const uint16_t*)scales + (first + v) * NK_LANES);
    NK_UNROLL for (int quad = 0; quad < step / 4; quad += 2, words += sizeof(vi)) {
      if (quad * sizeof(vi) % 128 == 0) __builtin_prefetch(words + PREFETCH_DISTANCE);
      const vi x = vi_load((const int32_t*)words);
      w.quads[v][quad] = vi_low_nibbles(x);
      w.quads[v][quad + 1] = vi_high_nibbles(x);
    }
  }
  for (; rows >= MR; rows -= MR, inputs += MR * stride, totals += MR) {
    microkernel(&w, inputs, stride, totals, first, MR, vectors, step);
  }
  for (; rows > 0; rows--, inputs += stride, totals++) {
    microkernel(&w, inputs, stride, totals, first, 1, vectors, step);
  }
}

NK_INLINE void multiply_panel(const nk_gemm_params* p, const char* from, const char* inputs,
                              int64_t rows, vf (*totals)[NK_NR_VECTORS], int64_t vectors,
                              const int step) {
  const int64_t stride = p->input_strides.pixel_stride, block_size = p->block_size;
  const char* scales = NULL;
  for (int64_t left = p->run_length, in_block = 0; left > 0; left -= step, in_block -= step) {
    if (in_block == 0) scales = from, from += vectors * sizeof(nk_words), in_block = block_size;
    int64_t v = 0;
    for (; v + HELD_VECTORS <= vectors; v += HELD_VECTORS) {
      multiply_step(scales, from, inputs, stride, rows, totals, v, HELD_VECTORS, step);
    }
    if (v < vectors) multiply_step(scales, from, inputs, stride, rows, totals, v, 1, step);
    from += vectors * step / 8 * sizeof(vi);
    inputs += step + sizeof(int32_t);
  }
}

static void multiply_strip(const nk_gemm_params* p, void* const* args, const nk_strip* s) {
  const vf low = vf_splat(p->epilogue.low), high = vf_splat(p->epilogue.high);
  const char* inputs = s->inputs[0] + sizeof(nk_row_scale);
  vf totals[NK_MAX_BLOCKWISE_STRIP][NK_NR_VECTORS];
  nk_sink sink;
  for (int64_t first = s->first; first < s->end; first += NK_NR) {
    const int64_t channels = nk_min(s->end - first, NK_NR);
    const int64_t vectors = nk_ceil_div(channels, NK_LANES);
    const float* biases = (const float*)nk_open_panel(&sink, p, args, s, first, channels);
    const float* weight_sums = biases + vectors * NK_LANES;
    const char* blocks = (const char*)(weight_sums + vectors * NK_LANES);
    memset(totals, 0, (size_t)s->count * sizeof *totals);
    if (step_of(p->block_size) == 16) {
      multiply_panel(p, blocks, inputs, s->count, totals, vectors, 16);
    } else if (s->count == 1 && vectors == NK_NR_VECTORS) {
      multiply_panel(p, blocks, inputs, 1, totals, NK_NR_VECTORS, 32);
    } else {
      multiply_panel(p, blocks, inputs, s->count, totals, vectors, 32);
    }
    for (int64_t i = 0; i < s->count; i++) {
      const nk_row_scale* row = (const nk_row_scale*)s->inputs[i];
      const vf scale = vf_splat(row->scale), offset = vf_splat((float)-row->zero_point);
      float* to = (float*)nk_sink_take(&sink, 1);
      for (int64_t v = 0; v < vectors; v++) {
        const vf units = vf_fma(offset, vf_load(weight_sums + v * NK_LANES), totals[i][v]);
        const vf y = vf_fma(units, scale, vf_load(biases + v * NK_LANES));
        vf_store(to + v * NK_LANES, vf_clamp(y, low, high));
      }
    }
    nk_sink_close(&sink);
  }
}

NK_TILED_KERNEL(gemm_i4_blockwise, nk_gemm_params, MR, NK_NR) {
  nk_each_strip(p, args, range, multiply_strip);
  return NK_STATUS_OK;
}

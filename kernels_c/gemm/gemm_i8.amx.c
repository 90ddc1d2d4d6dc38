// The int8 GEMM on AMX, whose instruction multiplies 16 pixels by 16 outputs, 64 inputs deep.
//
// The pixels of a tile must lie a fixed stride apart. In a padded band they do, but for a gap at
// the end of each row, whose sums are thrown away. Where that would waste too much, or runs are
// short, im2col first makes a matrix of the strip.
#define NK_NR_VECTORS NK_AMX_NR_VECTORS
#include "kernels_c/gemm/strips.h"
#include "kernels_c/simd/amx.h"

// A block is two by two tile registers of sums. Two more hold inputs, and two weights.
enum { SIDE = NK_TILE_ROWS, BLOCK = 2 * SIDE, STEP = NK_TILE_ROW_BYTES };
enum {
  MIN_PORTION = 8,    // Fewer pixels would not repay a call of the epilogue.
  FAR_STRIDE = 2048,  // The hardware does not prefetch outputs that lie so far apart.
};

// GCC's tile loads do not say that they read memory.
#define AFTER_EARLIER_STORES() __asm__ volatile("" ::: "memory")

// The pixels [first, end) of a strip, as two tiles.
typedef struct {
  const char *upper, *lower;  // The lower one may be NULL.
  int32_t first, end;
  bool has_gaps;
} block;

typedef struct {
  block blocks[NK_MAX_STRIP / 2];
  int64_t count;
  uint8_t rows[NK_MAX_STRIP];  // Of each pixel, in its block.
} blocking;

static void form_blocks(blocking* all, const char* const* inputs, int64_t count, int64_t stride) {
  all->count = 0;
  for (int32_t i = 0; i < count;) {
    block* b = &all->blocks[all->count++];
    *b = (block){.first = i};
    for (int top = 0; top < BLOCK && i < count; top += SIDE) {
      const char* origin = *(top == 0 ? &b->upper : &b->lower) = inputs[i];
      for (int row = 0; row < SIDE && i < count; row++) {
        if (inputs[i] - origin == row * stride) all->rows[i++] = (uint8_t)(top + row);
      }
    }
    b->end = i;
    b->has_gaps = all->rows[i - 1] != i - 1 - b->first;
  }
}

// A strip's blocks share the prefetching of the next panel.
typedef struct {
  const char* next;
  int64_t lines_per_step;
} ahead;

// The sums of the block before. The tiles run beside the vector units but take much of the reorder
// buffer, so the two overlap only if the epilogue is dealt out among the steps.
typedef struct {
  nk_sink* sink;
  char* sums;
  int64_t pixels;
} backlog;

NK_INLINE void finish_some(backlog* late, int64_t most) {
  const int64_t pixels = nk_min(late->pixels, most);
  if (pixels == 0) return;
  nk_sink* sink = late->sink;
  if (sink->output_stride >= FAR_STRIDE) {
    for (int64_t i = BLOCK; i < BLOCK + pixels; i++) {
      __builtin_prefetch(sink->output + i * sink->output_stride, 1, 2);
      __builtin_prefetch(sink->output + i * sink->output_stride + STEP, 1, 2);
    }
  }
  nk_sink_finish(sink, late->sums, pixels);
  late->sums += pixels * sink->stride, late->pixels -= pixels;
}

// The right tiles are left out of a block that is not `wide`.
NK_INLINE void multiply_block(const nk_gemm_params* p, block b, int64_t group_offset,
                              const char* line, ahead* fetch, backlog* late, int64_t portion,
                              bool wide) {
  const bool tall = b.lower != NULL;
  const int64_t stride = p->input_strides.pixel_stride, line_size = wide ? 2 * STEP : STEP;
  _tile_zero(0);
  if (wide) _tile_zero(1);
  if (tall) _tile_zero(2);
  if (tall && wide) _tile_zero(3);
  line += line_size;  // Past the biases.
  for (int64_t row = 0; row < p->run_rows; row++) {
    for (int64_t column = 0; column < p->run_columns; column++) {
      int64_t at = group_offset + nk_offset(p->run_strides, row, column);
      for (const int64_t end = at + p->run_length; at < end; at += STEP, line += SIDE * line_size) {
        _tile_loadd(4, b.upper + at, stride);
        _tile_loadd(6, line, line_size);
        _tile_dpbusd(0, 4, 6);
        if (wide) _tile_loadd(7, line + STEP, line_size);
        if (wide) _tile_dpbusd(1, 4, 7);
        if (tall) _tile_loadd(5, b.lower + at, stride);
        if (tall) _tile_dpbusd(2, 5, 6);
        if (tall && wide) _tile_dpbusd(3, 5, 7);
        for (int64_t i = 0; i < fetch->lines_per_step; i++, fetch->next += STEP) {
          __builtin_prefetch(fetch->next, 0, 2);
        }
        finish_some(late, portion);
      }
    }
  }
}

NK_INLINE void store_block(char* sums, int64_t stride, bool tall, bool wide) {
  _tile_stored(0, sums, stride);
  if (wide) _tile_stored(1, sums + STEP, stride);
  if (tall) _tile_stored(2, sums + SIDE * stride, stride);
  if (tall && wide) _tile_stored(3, sums + SIDE * stride + STEP, stride);
}

// Closes the gaps between a block's sums, and adds each pixel's bias.
NK_INLINE void gather_sums(char* sums, int64_t stride, block b, const uint8_t* rows,
                           const int32_t* biases) {
  char* to = sums;
  for (int64_t i = b.first; i < b.end; i++, to += stride) {
    for (int64_t at = 0; at < stride; at += sizeof(vi)) {
      const vi x = vi_load((const int32_t*)(sums + rows[i] * stride + at));
      vi_store((int32_t*)(to + at), vi_add(x, vi_splat(biases[i])));
    }
  }
}

// `p` says how the operands at `inputs` lie. The strip's own inputs are not used.
static void multiply(const nk_gemm_params* p, void* const* args, const nk_strip* s,
                     const char* const* inputs, int64_t group_offset) {
  blocking all;
  form_blocks(&all, inputs, s->count, p->input_strides.pixel_stride);
  int32_t biases[NK_MAX_STRIP];
  const bool biased = p->filter_zero_point != 0;
  for (int64_t i = 0; i < s->count; i++) {
    biases[i] = biased ? nk_pixel_bias(p, inputs[i] + group_offset) : 0;
  }

  const int64_t steps = p->run_rows * p->run_columns * nk_ceil_div(p->run_length, STEP);
  const int64_t portion = nk_max(nk_ceil_div(BLOCK, nk_max(steps, 1)), MIN_PORTION);
  nk_sink sinks[2];  // A panel's last block is finished during the next one's first.
  backlog late = {0};
  for (int64_t first = s->first; first < s->end; first += NK_NR) {
    const int64_t channels = nk_min(s->end - first, NK_NR);
    nk_sink* sink = &sinks[late.sink == sinks];
    const char* panel = nk_open_panel(sink, p, args, s, first, channels);
    nk_sink_buffer(sink);
    sink->addends = (const int32_t*)panel;
    ahead fetch = {panel + NK_NR * p->output_size, p->prefetches * nk_ceil_div(BLOCK, all.count)};
    for (const block* b = all.blocks; b < all.blocks + all.count; b++) {
      multiply_block(p, *b, group_offset, panel, &fetch, &late, portion, channels > SIDE);
      finish_some(&late, BLOCK);
      late = (backlog){sink, nk_sink_take(sink, b->end - b->first), b->end - b->first};
      sink->waiting = 0;
      store_block(late.sums, sink->stride, b->lower != NULL, channels > SIDE);
      if (biased || b->has_gaps) gather_sums(late.sums, sink->stride, *b, all.rows, biases);
    }
  }
  finish_some(&late, BLOCK);
}

static void multiply_in_place(const nk_gemm_params* p, void* const* args, const nk_strip* s) {
  multiply(p, args, s, s->inputs, s->group * p->input_group_stride);
}

// Writes one pixel's operands, and up to a step of zeros beyond them.
NK_INLINE void im2col(const nk_gemm_params* p, const char* input, char* to) {
  const int64_t whole = (p->run_length - 1) / STEP * STEP, run_size = (p->run_length + 3) & -4;
  const __mmask64 rest = ~0ull >> (STEP - (p->run_length - whole));
  const __m512i shift = _mm512_set1_epi8(p->input_format == NK_FORMAT_INT8 ? INT8_MIN : 0);
  for (int64_t row = 0; row < p->run_rows; row++) {
    for (int64_t column = 0; column < p->run_columns; column++, to += run_size) {
      const char* run = input + nk_offset(p->run_strides, row, column);
      for (int64_t i = 0; i < whole; i += STEP) {
        _mm512_storeu_si512(to + i, _mm512_add_epi8(_mm512_loadu_si512(run + i), shift));
      }
      const __m512i last = _mm512_maskz_loadu_epi8(rest, run + whole);
      _mm512_storeu_si512(to + whole, _mm512_maskz_add_epi8(rest, last, shift));
    }
  }
}

static void multiply_im2col(const nk_gemm_params* p, void* const* args, const nk_strip* s) {
  // An odd stride, in cache lines, spreads the rows over the cache's sets.
  const int64_t stride = (p->output_size / STEP | 1) * STEP;
  const nk_gemm_params unaliased = *p;
  const char* rows[NK_MAX_STRIP];
  for (int64_t i = 0; i < s->count; i++) {
    char* row = (char*)args[NK_ARG_IM2COL] + i * stride;
    im2col(&unaliased, s->inputs[i] + s->group * p->input_group_stride, row);
    rows[i] = row;
  }
  AFTER_EARLIER_STORES();

  nk_gemm_params matrix = *p;
  matrix.run_length = p->run_rows * p->run_columns * ((p->run_length + 3) & -4);
  matrix.run_rows = matrix.run_columns = 1;
  matrix.input_strides.pixel_stride = stride;
  multiply(&matrix, args, s, rows, 0);
}

NK_TILED_KERNEL(gemm_i8_amx, nk_gemm_params, SIDE, NK_NR) {
  nk_configure_tiles();
  nk_each_strip(p, args, range, args[NK_ARG_IM2COL] == NULL ? multiply_in_place : multiply_im2col);
  _tile_release();
  return NK_STATUS_OK;
}

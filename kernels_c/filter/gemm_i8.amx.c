// The int8 GEMM on AMX, whose instruction multiplies 16 pixels by 16 outputs, 64 inputs deep.
//
// Its operands must be rows a fixed stride apart, so a strip's runs are first unfolded into such a
// matrix. Panels are those of VNNI, with lines of zeros up to a whole step.
#include "kernels_c/filter/strips.h"
#include "kernels_c/simd/amx.h"

// A block is two by two tile registers of sums. Two more hold inputs, and two weights.
enum {
  SIDE = NK_TILE_ROWS,
  BLOCK = 2 * SIDE,
  STEP = NK_TILE_ROW_BYTES,
  ARG_MATRIX = NK_ARG_OUTPUT + 1
};

// GCC's tile loads do not say that they read memory.
#define AFTER_EARLIER_STORES() __asm__ volatile("" ::: "memory")

// Writes one pixel's operands, and up to a step of zeros beyond them.
NK_INLINE void unfold(const nk_gemm_params* p, const char* input, char* to) {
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

typedef struct {
  const char *inputs, *line;  // The line of biases.
  int64_t input_stride, line_size, steps;
} block;

// The lower and the right tiles are left out of a block that is not `tall` or `wide`.
NK_INLINE void multiply_block(block b, bool tall, bool wide) {
  _tile_loadd(0, b.line, 0);
  if (wide) _tile_loadd(1, b.line + STEP, 0);
  if (tall) _tile_loadd(2, b.line, 0);
  if (tall && wide) _tile_loadd(3, b.line + STEP, 0);
  for (b.line += b.line_size; b.steps > 0;
       b.steps--, b.line += SIDE * b.line_size, b.inputs += STEP) {
    _tile_loadd(4, b.inputs, b.input_stride);
    _tile_loadd(6, b.line, b.line_size);
    _tile_dpbusd(0, 4, 6);
    if (wide) _tile_loadd(7, b.line + STEP, b.line_size);
    if (wide) _tile_dpbusd(1, 4, 7);
    if (tall) _tile_loadd(5, b.inputs + SIDE * b.input_stride, b.input_stride);
    if (tall) _tile_dpbusd(2, 5, 6);
    if (tall && wide) _tile_dpbusd(3, 5, 7);
  }
}

NK_INLINE void store_block(char* sums, int64_t stride, bool tall, bool wide) {
  _tile_stored(0, sums, stride);
  if (wide) _tile_stored(1, sums + STEP, stride);
  if (tall) _tile_stored(2, sums + SIDE * stride, stride);
  if (tall && wide) _tile_stored(3, sums + SIDE * stride + STEP, stride);
}

static void multiply_strip(const nk_gemm_params* p, void* const* args, const nk_strip* s) {
  // An odd stride, in cache lines, spreads the rows over the cache's sets.
  block b = {.steps = p->output_size / STEP};
  b.input_stride = (b.steps | 1) * STEP;
  char* matrix = args[ARG_MATRIX];
  const nk_gemm_params unaliased = *p;
  for (int64_t i = 0; i < s->count; i++) {
    char* row = matrix + i * b.input_stride;
    unfold(&unaliased, s->inputs[i] + s->group * p->input_group_stride, row);
  }
  AFTER_EARLIER_STORES();

  // What takes the filter's zero point out of each pixel's sums.
  int32_t biases[NK_MAX_STRIP];
  const int64_t operands = p->run_rows * p->run_columns * ((p->run_length + 3) & -4);
  for (int64_t i = 0; p->filter_zero_point != 0 && i < s->count; i++) {
    const nk_operand* row = (const nk_operand*)matrix + i * b.input_stride;
    biases[i] = vi_total_times(vi_add_operands(vi_splat(0), row, operands), -p->filter_zero_point);
  }

  nk_sink sink;
  for (int64_t first = s->first; first < s->end; first += BLOCK) {
    const int64_t channels = nk_min(s->end - first, BLOCK), into_panel = first % NK_PANEL;
    b.line = nk_open_panel(&sink, p, args, s, first, channels) - into_panel * (p->output_size - 4);
    nk_sink_buffer(&sink);
    b.line_size = 4 * nk_min(nk_whole_vectors(p->outputs) - (first - into_panel), NK_PANEL);
    for (int64_t i = 0; i < s->count; i += BLOCK) {
      const int64_t pixels = nk_min(s->count - i, BLOCK);
      b.inputs = matrix + i * b.input_stride;
      multiply_block(b, pixels > SIDE, channels > SIDE);
      // The sink finishes the block before while the tiles work. Its buffer holds whole blocks, so
      // there is room for the rows beyond the last pixel.
      char* sums = nk_sink_take(&sink, pixels);
      store_block(sums, sink.stride, pixels > SIDE, channels > SIDE);
      for (int64_t j = 0; p->filter_zero_point != 0 && j < pixels; j++, sums += sink.stride) {
        for (int32_t* at = (int32_t*)sums; (char*)at < sums + sink.stride; at += NK_LANES) {
          vi_store(at, vi_add(vi_load(at), vi_splat(biases[i + j])));
        }
      }
    }
    nk_sink_close(&sink);
  }
}

NK_TILED_KERNEL(gemm_i8_amx, nk_gemm_params, BLOCK, STEP) {
  nk_configure_tiles();
  nk_each_strip(p, args, range, multiply_strip);
  _tile_release();
  return NK_STATUS_OK;
}

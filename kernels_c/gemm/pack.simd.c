// Lays filters out in the order that their kernels read them.
#include "kernels_c/gemm/formats.h"
#include "kernels_c/gemm/panels.h"
#include "kernels_c/integers.h"
#include "kernels_c/simd/shuffles.h"

// What a kernel finds in its panels.
typedef struct {
  int source_size;  // Of an element of the filter.
  int weight_size;  // 4 for float32. A weight of one byte keeps the filter's zero point.
  int depth;        // The weights that an output has in a line.
  int panel_width;
  bool reads_int8;  // As it is stored, and not as operands.
} layout;

NK_INLINE int32_t pack_weight(const void* filter, int64_t at, int32_t zero_point, char* to,
                              layout l) {
  if (l.source_size == 4) {
    *(float*)to = ((const float*)filter)[at];
    return 0;
  }
  const int32_t stored = (int32_t)nk_read_integer(filter, at, l.source_size);
  if (l.weight_size == 1) *(int8_t*)to = (int8_t)stored;
  if (l.weight_size == 2) *(int16_t*)to = (int16_t)(stored - zero_point);
  if (l.weight_size == 4) *(float*)to = (float)(stored - zero_point);
  return stored - zero_point;
}

// Writes one output's weights, and returns their sum if they are integers.
NK_INLINE uint32_t pack_output(nk_pack_params p, const void* filter, int64_t start, char* to,
                               int64_t line_size, layout l) {
  uint32_t sum = 0;
  int place = 0;
  for (int64_t row = 0; row < p.rows; row++) {
    for (int64_t column = 0; column < p.columns; column++) {
      int64_t at = start + row * p.row_stride + column * p.column_stride;
      int64_t left = p.inputs;
      for (; place == 0 && left >= l.depth; left -= l.depth, to += line_size) {
        NK_UNROLL for (int i = 0; i < l.depth; i++, at += p.input_stride) {
          sum += pack_weight(filter, at, p.zero_point, to + i * l.weight_size, l);
        }
      }
      for (; left > 0; left--, at += p.input_stride) {
        sum += pack_weight(filter, at, p.zero_point, to + place * l.weight_size, l);
        if (++place == l.depth) place = 0, to += line_size;
      }
      const bool run_ends = p.run_columns == 1 || column == p.columns - 1;
      if (run_ends && place > 0) place = 0, to += line_size;
      if (run_ends) to += p.run_gap * line_size;
    }
  }
  return sum;
}

// What pack_output does, for four float32 outputs whose weights adjoin along one axis or the other.
// A matrix product of two computed operands packs on every run.
NK_INLINE void pack_four_outputs(nk_pack_params p, const float* filter, char* to,
                                 int64_t line_size) {
  for (int64_t tap = 0; tap < p.rows * p.columns; tap++) {
    const float* from = filter + tap / p.columns * p.row_stride + tap % p.columns * p.column_stride;
    if (p.output_stride == 1) {
      for (int64_t i = 0; i < p.inputs; i++) {
        memcpy(to + i * line_size, from + i * p.input_stride, sizeof(v16));
      }
    } else {
      for (int64_t next = 0; next < p.inputs; next += 4) {
        const int64_t i = nk_min(next, p.inputs - 4);  // The last square overlaps.
        v16 v[4];
        NK_UNROLL for (int k = 0; k < 4; k++)
            memcpy(&v[k], from + k * p.output_stride + i, sizeof *v);
        transpose_vectors(v, 4, 4, sizeof *from);
        NK_UNROLL for (int k = 0; k < 4; k++) memcpy(to + (i + k) * line_size, &v[k], sizeof *v);
      }
    }
    to += p.inputs * line_size;
  }
}

NK_INLINE nk_status pack(const nk_pack_params* p, void* const* args, nk_range range, layout l) {
  const uint32_t* biases = args[1];
  const int64_t padded_outputs = nk_whole_vectors(p->outputs), word = l.depth * l.weight_size;
  uint32_t input_zero = l.depth > 1 ? nk_operand_zero(p->input_zero_point) : 0;
  if (l.reads_int8) input_zero = p->input_zero_point;
  const bool by_fours = l.source_size == 4 && l.depth == 1 &&
                        (p->output_stride == 1 || (p->input_stride == 1 && p->inputs >= 4));
  for (int64_t group = range.row_begin; group < range.row_end; group++) {
    for (int64_t index = range.channel_begin; index < range.channel_end; index++) {
      const int64_t first = index * l.panel_width;
      const int64_t width = nk_min(padded_outputs - first, l.panel_width);
      char* panel = (char*)args[2] + (group * padded_outputs + first) * p->output_size;
      memset(panel, 0, (size_t)(width * p->output_size));
      const int64_t count = nk_min(p->outputs - first, width);
      for (int64_t i = 0; i < count; i++) {
        const int64_t start = p->start + group * p->group_stride + (first + i) * p->output_stride;
        char* weights = panel + 4 * width + word * i;
        uint32_t sum = 0;
        if (!by_fours || i >= count / 4 * 4) {
          sum = pack_output(*p, args[0], start, weights, word * width, l);
        } else if (i % 4 == 0) {
          pack_four_outputs(*p, (const float*)args[0] + start, weights, word * width);
        }
        uint32_t bias = 0;
        if (biases != NULL) memcpy(&bias, biases + group * p->outputs + first + i, sizeof bias);
        bias -= input_zero * sum;
        memcpy(panel + 4 * i, &bias, sizeof bias);
      }
    }
  }
  return NK_STATUS_OK;
}

#define PACKING(name, ...) \
  NK_KERNEL(name, nk_pack_params) { return pack(p, args, range, (layout){__VA_ARGS__}); }

PACKING(pack_gemm_f32, 4, 4, 1, NK_PANEL, false)
PACKING(pack_gemm_f32_thin, 4, 4, NK_LANES, NK_PANEL, false)
PACKING(pack_gemm_i8, 1, 4 / NK_DOT_DEPTH, NK_DOT_DEPTH, NK_PANEL, false)
PACKING(pack_depthwise_f32, 4, 4, 1, NK_LANES, false)
PACKING(pack_depthwise_i8, 1, 4, 1, NK_LANES, false)
#if NK_DOT_DEPTH == 2
PACKING(pack_gemm_i16, 2, 2, 2, NK_PANEL, false)
PACKING(pack_gemm_i8_narrow, 1, 1, 2, NK_PANEL, false)
#endif
#if defined(NK_BUILD_AVX2)
PACKING(pack_dense_rows, 1, 1, 4, NK_ROW_PANEL, true)
#elif defined(NK_BUILD_AVX512)
PACKING(pack_dense_rows, 1, 1, 4, NK_ROW_PANEL, false)
PACKING(pack_gemm_i8_amx, 1, 1, 4, NK_AMX_PANEL_VECTORS* NK_LANES, false)
#endif

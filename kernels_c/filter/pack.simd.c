// Lays filters out in the order that their kernels read them.
#include "kernels_c/filter/formats.h"
#include "kernels_c/filter/panels.h"

// Writes one output's words, `line_size` apart, and returns the sum of its int8 weights.
NK_INLINE uint32_t pack_output(const nk_pack_params* p, const void* filter, int64_t start, char* to,
                               int64_t line_size, nk_format format, bool wide) {
  const int depth = format == NK_FORMAT_OPERAND ? NK_DOT_DEPTH : 1;
  const nk_pack_params f = *p;
  uint32_t sum = 0;
  int place = 0;
  for (int64_t row = 0; row < f.rows; row++) {
    for (int64_t column = 0; column < f.columns; column++) {
      int64_t at = start + row * f.row_stride + column * f.column_stride;
      for (int64_t input = 0; input < f.inputs; input++, at += f.input_stride) {
        if (format == NK_FORMAT_FLOAT32) {
          *(float*)to = ((const float*)filter)[at];
        } else {
          const int32_t stored = wide ? ((const int16_t*)filter)[at] : ((const int8_t*)filter)[at];
          const int32_t steps = stored - f.zero_point;
          sum += steps;
          if (format == NK_FORMAT_CENTERED) *(float*)to = (float)steps;
          if (depth > 1)
            ((nk_weight*)to)[place] = (nk_weight)(steps + nk_weight_zero(f.zero_point));
        }
        if (++place == depth) place = 0, to += line_size;
      }
      const bool run_ends = f.run_columns == 1 || column == f.columns - 1;
      if (run_ends && place > 0) place = 0, to += line_size;
    }
  }
  return sum;
}

NK_INLINE nk_status pack(const nk_pack_params* p, void* const* args, nk_range range,
                         int64_t panel_width, nk_format format, bool wide) {
  const uint32_t* biases = args[1];
  const int depth = format == NK_FORMAT_OPERAND ? NK_DOT_DEPTH : 1;
  const int64_t output_size = 4 * p->lines;
  const int64_t padded_outputs = nk_whole_vectors(p->outputs);
  const uint32_t input_zero = depth > 1 ? nk_operand_zero(p->input_zero_point) : 0;
  for (int64_t group = range.row_begin; group < range.row_end; group++) {
    for (int64_t index = range.channel_begin; index < range.channel_end; index++) {
      const int64_t first = index * panel_width;
      const int64_t width = nk_min(padded_outputs - first, panel_width);
      char* panel = (char*)args[2] + (group * padded_outputs + first) * output_size;
      memset(panel, 0, (size_t)(width * output_size));
      for (int64_t i = 0; i < nk_min(p->outputs - first, width); i++) {
        const int64_t start = p->start + group * p->group_stride + (first + i) * p->output_stride;
        const uint32_t sum =
            pack_output(p, args[0], start, panel + 4 * (width + i), 4 * width, format, wide);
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
  NK_KERNEL(name, nk_pack_params) { return pack(p, args, range, __VA_ARGS__); }

PACKING(pack_gemm_f32, NK_PANEL, NK_FORMAT_FLOAT32, false)
PACKING(pack_gemm_i8, NK_PANEL, NK_FORMAT_OPERAND, false)
PACKING(pack_depthwise_f32, NK_LANES, NK_FORMAT_FLOAT32, false)
PACKING(pack_depthwise_i8, NK_LANES, NK_FORMAT_CENTERED, false)
#if NK_DOT_DEPTH == 2
PACKING(pack_gemm_i16, NK_PANEL, NK_FORMAT_OPERAND, true)
#endif

// How every GEMM walks its range: strip by strip, and within a strip group by group.
#ifndef NK_GEMM_STRIPS_H
#define NK_GEMM_STRIPS_H

#include "kernels_c/gemm/epilogue.h"
#include "kernels_c/gemm/panels.h"

// Pixels that are evenly spaced in the output, and the outputs [first, end) of one group.
typedef struct {
  int64_t y, x, count;
  int64_t group, first, end;
  const char* inputs[NK_MAX_STRIP];  // The first run of each pixel, in group 0.
} nk_strip;

// Opens a sink for some outputs, and returns the panel that begins at output `first`.
NK_INLINE const char* nk_open_panel(nk_sink* sink, const nk_gemm_params* p, void* const* args,
                                    const nk_strip* s, int64_t first, int64_t channels) {
  const int64_t offset =
      s->group * p->output_group_stride + first * nk_format_size(p->epilogue.format);
  const nk_span span = {s->y, s->x, 1, s->group * p->outputs + first, channels, offset};
  nk_sink_open(sink, &p->epilogue, args, span);
  const int64_t outputs_before = s->group * nk_whole_vectors(p->outputs) + first;
  return (const char*)args[NK_ARG_FILTER] + outputs_before * p->output_size;
}

// What takes the filter's zero point out of a pixel's sums, where packing could not.
NK_INLINE int32_t nk_pixel_bias(const nk_gemm_params* p, const char* input) {
  vi sums = {0};
  for (int64_t row = 0; row < p->run_rows; row++) {
    for (int64_t column = 0; column < p->run_columns; column++) {
      const char* run = input + nk_offset(p->run_strides, row, column);
      sums = vi_add_operands(sums, (const nk_operand*)run, p->run_length);
    }
  }
  return vi_total_times(sums, -p->filter_zero_point);
}

typedef void nk_strip_function(const nk_gemm_params*, void* const* args, const nk_strip*);

NK_INLINE void nk_each_strip(const nk_gemm_params* p, void* const* args, nk_range range,
                             nk_strip_function* multiply) {
  const nk_strides strides = p->epilogue.strides;
  const bool rows_adjoin = strides.row_stride == p->width * strides.pixel_stride;
  const int64_t panels = nk_ceil_div(p->outputs, NK_NR);
  const int64_t first_group = range.channel_begin < panels ? 0 : range.channel_begin / panels;
  // Where the input's rows adjoin too, the image is one long row.
  const bool flat =
      rows_adjoin && p->input_strides.row_stride == p->width * p->input_strides.pixel_stride;
  const int64_t width = flat ? INT64_MAX : p->width;
  int64_t y = flat ? 0 : range.row_begin / width, x = range.row_begin - y * width;
  nk_strip s;
  for (int64_t left = range.row_end - range.row_begin; left > 0; left -= s.count) {
    s.y = y, s.x = x;
    s.count = nk_next_part(rows_adjoin ? left : nk_min(left, width - x), p->strip);
    for (int64_t i = 0; i < s.count;) {
      const int64_t step = p->input_strides.pixel_stride, in_row = nk_min(width - x, s.count - i);
      const char* input = (const char*)args[NK_ARG_INPUT] + nk_offset(p->input_strides, y, x);
      for (const int64_t end = i + in_row; i < end; i++, input += step) s.inputs[i] = input;
      if ((x += in_row) == width) x = 0, y++;
    }
    for (s.group = first_group; s.group * panels < range.channel_end; s.group++) {
      s.first = nk_max(range.channel_begin - s.group * panels, 0) * NK_NR;
      s.end = nk_min((range.channel_end - s.group * panels) * NK_NR, p->outputs);
      multiply(p, args, &s);
    }
  }
}

#endif

// Sums that give a result for every element.
#include "kernels_c/kernel.h"
#include "kernels_c/reduce/params.h"

// Each slice along the axis is the slice before it plus one of the input.
#define CUMULATIVE_SUM(name, type)                                                         \
  NK_TILED_KERNEL(name, nk_cumulative_sum_params, 1, 16) {                                 \
    const int64_t length = p->axis.length, channels = p->axis.channels;                    \
    const int64_t step = p->reverse ? -channels : channels, lag = p->exclusive ? step : 0; \
    for (int64_t row = range.row_begin; row < range.row_end; row++) {                      \
      const int64_t first = (row * length + (p->reverse ? length - 1 : 0)) * channels;     \
      const type* input = (const type*)args[0] + first;                                    \
      type* output = (type*)args[1] + first;                                               \
      for (int64_t c = range.channel_begin; c < range.channel_end; c++) {                  \
        output[c] = p->exclusive ? 0 : input[c];                                           \
      }                                                                                    \
      for (int64_t at = step; at != length * step; at += step) {                           \
        for (int64_t c = range.channel_begin; c < range.channel_end; c++) {                \
          output[at + c] = output[at + c - step] + input[at + c - lag];                    \
        }                                                                                  \
      }                                                                                    \
    }                                                                                      \
    return NK_STATUS_OK;                                                                   \
  }

// Unsigned, because sums wrap around.
CUMULATIVE_SUM(cumulative_sum_i32, uint32_t)
CUMULATIVE_SUM(cumulative_sum_i64, uint64_t)
CUMULATIVE_SUM(cumulative_sum_f32, float)

// One shifted copy of the row at a time. A sliding sum would lose small terms after a large one.
NK_KERNEL(window_sum_f32, nk_window_sum_params) {
  const int64_t length = p->length, radius = nk_min(p->radius, length - 1);
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const float* input = (const float*)args[0] + row * length;
    float* output = (float*)args[1] + row * length;
    for (int64_t i = 0; i < length; i++) output[i] = 0;
    for (int64_t shift = -radius; shift <= radius; shift++) {
      const int64_t end = nk_min(length - shift, length);
      for (int64_t i = nk_max(-shift, 0); i < end; i++) output[i] += input[i + shift];
    }
  }
  return NK_STATUS_OK;
}

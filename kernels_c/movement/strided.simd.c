#include "kernels_c/movement/runs.h"
#include "kernels_c/movement/walk.h"

NK_INLINE void copy_strip(strip s, int64_t bytes) {
  for (; s.rows > 0; s.rows--, s.input += s.input_stride, s.output += s.output_stride) {
    nk_copy_run(s.output, s.input, bytes);
  }
}

NK_TILED_KERNEL(copy_strided, nk_strided_params, 1, 64) {
  const int64_t bytes = (range.channel_end - range.channel_begin) * p->element_size;
  walk w;
  begin_walk(&w, p, args, range);
  for (strip s; next_strip(&w, &s);) NK_WITH_RUN_SIZE(bytes, copy_strip, s);
  return NK_STATUS_OK;
}

NK_INLINE void fill_strip(strip s, int64_t channels, int size) {
  const uint64_t ones = size == 8 ? 1 : UINT64_MAX / (((uint64_t)1 << 8 * size) - 1);
  for (; s.rows > 0; s.rows--, s.input += s.input_stride, s.output += s.output_stride) {
    uint64_t element = 0;
    memcpy(&element, s.input, size);
    nk_fill_run(s.output, element * ones, channels * size);
  }
}

NK_TILED_KERNEL(fill_strided, nk_strided_params, 1, 64) {
  const int64_t channels = range.channel_end - range.channel_begin;
  walk w;
  begin_walk(&w, p, args, range);
  for (strip s; next_strip(&w, &s);) NK_WITH_ELEMENT_SIZE(p->element_size, fill_strip, s, channels);
  return NK_STATUS_OK;
}

#include "kernels_c/dynamic_range/params.h"
#include "kernels_c/dynamic_range/row_quantization.h"

NK_KERNEL(quantize_rows, nk_quantize_rows_params) {
  const int64_t length = p->length;
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const float* input = (const float*)args[0] + row * length;
    int8_t* output = (int8_t*)args[1] + row * length;
    const row_quantization q = quantize_row(input, length, output);
    ((float*)args[2])[row] = q.scale;
    ((int32_t*)args[3])[row] = (int32_t)q.zero_point;
  }
  return NK_STATUS_OK;
}

// The GEMM of plain int32, which is rare enough to need no packing.
#include "kernels_c/gemm/params.h"
#include "kernels_c/kernel.h"

NK_TILED_KERNEL(matmul_i32, nk_matmul_params, 1, 16) {
  const nk_matmul_params m = *p;
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const uint32_t* a = (const uint32_t*)args[0] + row * m.depth;
    const uint32_t* b = (const uint32_t*)args[1] + row / m.rows * m.depth * m.columns;
    uint32_t* output = (uint32_t*)args[2] + row * m.columns;
    for (int64_t column = range.channel_begin; column < range.channel_end; column++) {
      uint32_t sum = 0;
      for (int64_t k = 0; k < m.depth; k++)
        sum += a[k] * b[k * m.depth_stride + column * m.column_stride];
      output[column] = sum;
    }
  }
  return NK_STATUS_OK;
}

#include <string.h>

#include "kernels_c/kernel.h"
#include "kernels_c/movement/params.h"

// Rows go in order and may overlap, so that a band can slide its last rows to its top.
NK_TILED_KERNEL(copy_rows, nk_copy_rows_params, 1, 64) {
  const char* input = (const char*)args[0] + range.channel_begin;
  char* output = (char*)args[1] + range.channel_begin;
  const size_t bytes = (size_t)(range.channel_end - range.channel_begin);
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    memmove(output + row * p->output_stride, input + row * p->input_stride, bytes);
  }
  return NK_STATUS_OK;
}

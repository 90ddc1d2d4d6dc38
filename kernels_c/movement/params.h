// Parameters of the kernels that move data without looking at it. Read by cffi.
#ifndef NK_MOVEMENT_PARAMS_H
#define NK_MOVEMENT_PARAMS_H

#include <stdint.h>

// copy_rows(input) -> output. Channels are bytes, and so are the strides.
typedef struct {
  int64_t input_stride, output_stride;
} nk_copy_rows_params;

#endif

// Parameters of the kernels that move data without looking at it. Read by cffi.
#ifndef NK_MOVEMENT_PARAMS_H
#define NK_MOVEMENT_PARAMS_H

#include <stdint.h>

// copy_rows(input) -> output. Channels are bytes, and so are the strides.
typedef struct {
  int64_t input_stride, output_stride;
} nk_copy_rows_params;

// Strides count bytes. Those of the input may be zero or negative.
typedef struct {
  int64_t size, input_stride, output_stride;
} nk_axis;

// Three kernels of the form (input, input_start, output_start) -> output. A start is NULL, or one
// int64: an offset in elements, known only at run time.
//
// Rows are the indices of `axes`, the last varying fastest. Channels are the elements of one more
// axis, which is contiguous in the output. In the input it is
//   copy_strided       contiguous too,
//   fill_strided       one element, repeated,
//   transpose_strided  `channel_stride` bytes apart, while the last of `axes` is contiguous.
typedef struct {
  int32_t element_size;  // 1, 2, 4 or 8.
  int32_t rank;          // At least 1.
  int64_t channel_stride;
  nk_axis axes[24];  // Twice the highest rank, which TILE needs.
} nk_strided_params;

#endif

// Parameters of the kernels that quantise activations at run time. Read by cffi.
#ifndef NK_DYNAMIC_RANGE_PARAMS_H
#define NK_DYNAMIC_RANGE_PARAMS_H

#include <stdint.h>

// quantize_rows(input) -> int8 values, float scales, int32 zero points.
// Rows are rows of `length` floats.
typedef struct {
  int64_t length;
} nk_quantize_rows_params;

// dequantize_sums(sums, scales, zero points, weight sums, weight scales, bias) -> output, as the
// primitive DequantizeSums defines it. Each row has `length` channels.
typedef struct {
  int64_t length;
  float low, high;
} nk_dequantize_sums_params;

#endif

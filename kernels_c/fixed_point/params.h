// Parameters of the kernels for int16, which round as TFLite does. Read by cffi.
#ifndef NK_FIXED_POINT_PARAMS_H
#define NK_FIXED_POINT_PARAMS_H

#include <stdint.h>

#include "kernels_c/elementwise/params.h"

#define NK_MAX_TERMS 4

// split_bytes(int16 input) -> high bytes, low bytes less 128. Channels are elements.
typedef struct {
  int32_t unused;
} nk_split_bytes_params;

// As primitives/fixed_point.py defines it.
typedef struct {
  double factor, nudge;
} nk_rounding;

// rescale_sums(table, output, terms...), as the primitive RescaleSums defines it. Each row has
// `length` channels. The table holds doubles: a row each of biases, factors and nudges.
typedef struct {
  int64_t length;
  int32_t count;  // Of the terms: 1, 2 or 4.
  double weights[NK_MAX_TERMS];
  int32_t low, high;
} nk_rescale_sums_params;

// Of NK_MAP_BINARY_I16, as the primitive Int16Binary defines it.
typedef struct {
  nk_binary_function function;
  nk_rounding result, operands[2];
  int32_t low, high;
} nk_int16_binary_params;

#endif

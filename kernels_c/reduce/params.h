// Parameters of the kernels that combine the elements along an axis. Read by cffi.
#ifndef NK_REDUCE_PARAMS_H
#define NK_REDUCE_PARAMS_H

#include <stdint.h>

typedef enum {
  NK_REDUCE_SUM,
  NK_REDUCE_MEAN,
  NK_REDUCE_PROD,
  NK_REDUCE_MAX,  // MAX and MIN start from the end of the finite range, and pass over NaN.
  NK_REDUCE_MIN,
} nk_reduce_function;

// An input of [rows, length, channels].
typedef struct {
  int64_t length, channels;
} nk_reduced_axis;

// reduce_T(input) -> output [rows, channels], where T is f32, i8, i32, i64 or bool. On int8 the
// function is given `q - input_zero_point`, and `multiplier` turns its result into output units.
typedef struct {
  nk_reduced_axis axis;
  nk_reduce_function function;
  float multiplier;
  int32_t input_zero_point, output_zero_point;
} nk_reduce_params;

// product_f32(input) -> output [rows, channels]. reduce_f32 and reduce_i8 take no product.
typedef struct {
  nk_reduced_axis axis;
} nk_product_params;

// arg_reduce_T(input) -> output [rows, channels], where T is f32, i8 or i32.
typedef struct {
  nk_reduced_axis axis;
  int32_t largest, leading_nan_wins;
} nk_arg_reduce_params;

// cumulative_sum_T(input) -> output, where T is f32, i32 or i64.
typedef struct {
  nk_reduced_axis axis;
  int32_t exclusive, reverse;
} nk_cumulative_sum_params;

// window_sum_f32(input [rows, length]) -> output. Only rows are tiled.
typedef struct {
  int64_t length, radius;
} nk_window_sum_params;

// softmax_f32(input [rows, length]) -> output. Only rows are tiled, and beta is not negative.
// softmax_i16(input, powers, reciprocals) -> output reads only the length.
typedef struct {
  int64_t length;
  float beta;
  int32_t log;
} nk_softmax_params;

// layer_norm_f32(input [rows, length], gain [length], shift [length]) -> output. Only rows are
// tiled.
typedef struct {
  int64_t length;
  float epsilon;
  int32_t centered;
} nk_layer_norm_params;

#endif

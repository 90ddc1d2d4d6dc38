// Parameters of the kernels that treat every element alike. Read by cffi.
#ifndef NK_ELEMENTWISE_PARAMS_H
#define NK_ELEMENTWISE_PARAMS_H

#include <stdint.h>

typedef enum {
  NK_UNARY_ABS,
  NK_UNARY_NEG,
  NK_UNARY_SIGN,
  NK_UNARY_FLOOR,
  NK_UNARY_CEIL,
  NK_UNARY_ROUND,  // Halves go to the even neighbour.
  NK_UNARY_SQRT,
  NK_UNARY_RSQRT,
  NK_UNARY_EXP,
  NK_UNARY_LOG,
  NK_UNARY_SIN,
  NK_UNARY_COS,
  NK_UNARY_LOGISTIC,
  NK_UNARY_TANH,
  NK_UNARY_ELU,
  NK_UNARY_HARD_SWISH,
  NK_UNARY_GELU,
  NK_UNARY_GELU_TANH,
} nk_unary_function;

// Integers wrap around, and fail with NK_STATUS_DIVISION_BY_ZERO.
typedef enum {
  NK_BINARY_ADD,
  NK_BINARY_SUB,
  NK_BINARY_MUL,
  NK_BINARY_DIV,      // Truncates integers.
  NK_BINARY_MAXIMUM,  // a > b ? a : b
  NK_BINARY_MINIMUM,  // a < b ? a : b
  NK_BINARY_PRELU,    // a >= 0 ? a : a * b
  NK_BINARY_SQUARED_DIFFERENCE,
  NK_BINARY_POW,
  NK_BINARY_ATAN2,
  NK_BINARY_HYPOT,
  NK_BINARY_FLOOR_DIV,
  NK_BINARY_FLOOR_DIV_OR_ZERO,  // Of integers. Dividing by zero gives zero.
  NK_BINARY_FLOOR_MOD,
  // From here on the result is a boolean.
  NK_BINARY_EQUAL,
  NK_BINARY_NOT_EQUAL,
  NK_BINARY_LESS,
  NK_BINARY_LESS_EQUAL,
} nk_binary_function;

// unary_f32(input) -> output. Channels are elements.
typedef struct {
  nk_unary_function function;
  float alpha;
} nk_unary_params;

// lookup(input, table) -> output. Channels are elements, and sizes are in bytes.
typedef struct {
  int32_t input_size, output_size;
  int32_t has_least, least;  // An input below it fails with NK_STATUS_VALUE_OUT_OF_DOMAIN.
} nk_lookup_params;

#define NK_BROADCAST_AXES 12
#define NK_BROADCAST_INPUTS 3

// How inputs line up with a contiguous output of [rows, channels]. Everything counts elements.
typedef struct {
  int64_t channels;
  int64_t steps[NK_BROADCAST_INPUTS];  // From one channel to the next: 1, or 0 to repeat.
  int32_t rank;                        // Rows are numbered over these axes, the innermost first.
  int64_t sizes[NK_BROADCAST_AXES];
  int64_t strides[NK_BROADCAST_AXES][NK_BROADCAST_INPUTS];
} nk_broadcast;

// binary_f32(a, b) -> output, and binary_i8. On int8 the function is given
// `(q - zero_points[i]) * scales[i]` and must yield output steps, which `low` and `high` count too.
typedef struct {
  nk_broadcast broadcast;
  nk_binary_function function;
  float low, high;
  float scales[2];
  int32_t zero_points[2];
  int32_t output_zero_point;
} nk_binary_params;

// binary_i32(a, b) -> output, binary_i64 and binary_bool.
typedef struct {
  nk_broadcast broadcast;
  nk_binary_function function;
  int64_t low, high;
} nk_integer_binary_params;

// select(condition, a, b) -> output.
typedef struct {
  nk_broadcast broadcast;
  int32_t element_size;
} nk_select_params;

#endif

// The element-wise kernel `map`: its instructions and their parameters. Read by cffi.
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
  NK_UNARY_ERF,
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

// Each has a loop of its own, which reads and writes its operands in their stored types.
typedef enum {
  NK_MAP_COPY,            // (x). Only a copy to a temporary may broadcast.
  NK_MAP_UNARY,           // (x), nk_unary_params
  NK_MAP_BINARY_F32,      // (a, b), nk_binary_params
  NK_MAP_BINARY_I8,       // (a, b), nk_binary_params
  NK_MAP_BINARY_I16,      // (a, b), nk_int16_binary_params
  NK_MAP_BINARY_INTEGER,  // (a, b) of int32, int64 or booleans, nk_integer_binary_params
  NK_MAP_TERNARY,         // (a, b, c), nk_ternary_params
  NK_MAP_SELECT,          // (condition, a, b)
  NK_MAP_LUT,             // (x, table), nk_lut_params
  NK_MAP_QUANTIZE,        // (x), nk_quantization_params
  NK_MAP_DEQUANTIZE,      // (x), nk_quantization_params
  NK_MAP_FLIP_SIGN_BITS,  // (x): between uint8 and the int8 whose zero point is 128 lower.
  NK_MAP_WIDEN_F16,       // (x)
  NK_MAP_NARROW_F16,      // (x)
  NK_MAP_CAST,            // (x), nk_cast_params
  NK_MAP_CLAMP_GRADIENT,  // (dy, y), nk_clamp_gradient_params
} nk_map_opcode;

typedef struct {
  nk_unary_function function;
  float alpha;
} nk_unary_params;

// On int8 the function is given `(q - zero_points[i]) * scales[i]`. Its result, `low` and `high`
// are in the output's quantised units, counted from its zero point.
typedef struct {
  nk_binary_function function;
  float low, high;
  float scales[2];
  int32_t zero_points[2];
  int32_t output_zero_point;
} nk_binary_params;

typedef struct {
  nk_binary_function function;
  int64_t low, high;
} nk_integer_binary_params;

// second(first(a, b), c) in float32, where both are ADD, SUB or MUL. It rounds twice.
typedef struct {
  nk_binary_function first, second;
} nk_ternary_params;

// 0 where y is at or beyond one of them, and dy elsewhere.
typedef struct {
  float low, high;
} nk_clamp_gradient_params;

// A table from int8 to int8 that equals, saturated and with `a @ b` for `(a * b + 2^14) >> 15`,
//   (x - input_zero_point) * factor @ multipliers[0] @ multipliers[1] + output_zero_point
// This is how requantising rounds, and it costs a quarter of a look-up.
typedef struct {
  int8_t factor;  // Positive, or 0 for any other table.
  int8_t input_zero_point, output_zero_point;
  int16_t multipliers[2];
} nk_linear_table;

typedef struct {
  int32_t has_min, min;  // An input below it fails with NK_STATUS_VALUE_OUT_OF_DOMAIN.
  nk_linear_table linear;
} nk_lut_params;

#define NK_MAP_MAX_AXES 12
#define NK_MAP_MAX_INPUTS 3  // Of an instruction.
#define NK_MAP_SLACK 64      // Bytes after a temporary that a copy may overwrite.

// The arguments of `map`. Tensors follow these.
typedef enum { NK_MAP_ARG_CODE, NK_MAP_ARG_TEMPORARIES, NK_MAP_ARG_TENSORS } nk_map_arg;

// Everything counts bytes. An input may have a step of 0 if another has not, or if it is copied.
typedef struct {
  int64_t stride;  // Between rows. Those of a temporary adjoin.
  int32_t offset;  // From the argument.
  uint8_t arg;
  uint8_t step;  // Between channels: `size`, or 0 to broadcast.
  uint8_t size;  // Of an element.
} nk_map_operand;

// Its parameters follow it. The output may be one of the inputs, if their elements have one size.
typedef struct {
  nk_map_opcode opcode;
  uint16_t size;    // With the parameters, and a multiple of 8.
  uint8_t inputs;   // How many.
  uint8_t is_flat;  // Whole rows adjoin in each operand, and so can be taken as one long row.
  nk_map_operand output, input[NK_MAP_MAX_INPUTS];
} nk_map_instruction;

// map(code, temporaries, tensors...) runs a list of instructions over [rows, channels], a block at
// a time. Rows are numbered over `rank` axes, the innermost first. The code is a table of strides,
// int64_t [1 + rank][tensors], along the channels and then along those axes, and then the list.
typedef struct {
  int64_t channels;
  int64_t block;  // How many elements a temporary holds.
  int32_t rank, tensors;
  int32_t code_size;
  // Where the instructions begin that each block runs. Any before them fill temporaries that are
  // the same for all rows along the innermost axis.
  int32_t loop_offset;
  int64_t sizes[NK_MAP_MAX_AXES];
} nk_map_params;

#endif

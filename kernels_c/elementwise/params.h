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
  NK_BINARY_FLOOR_DIV,
  NK_BINARY_FLOOR_DIV_OR_ZERO,  // Of integers. Dividing by zero gives zero.
  NK_BINARY_FLOOR_MOD,
  // From here on the result is a boolean.
  NK_BINARY_EQUAL,
  NK_BINARY_NOT_EQUAL,
  NK_BINARY_LESS,
  NK_BINARY_LESS_EQUAL,
} nk_binary_function;

#endif

// Reads and writes tensors through generated functions, which apply the producers fused into the
// launch. A kernel's parameters end with OPERANDS, and so do those of any function that uses these.
//
// A reader or writer NAME moves a fixed number of consecutive elements, as an array of NAME_type.
// The flat index of the first is a multiple of that number.
#pragma once

#include "functions.cuh"

#define READ(name, index, values) read_##name(OPERAND_NAMES, index, values)
#define WRITE(name, index, values) write_##name(OPERAND_NAMES, index, values)
// For those that move one element.
#define ELEMENT(name, index) element_of_##name(OPERAND_NAMES, index)
#define PUT(name, index, value) put_into_##name(OPERAND_NAMES, index, value)

// The rest is for the generated code.

#define VECTOR(type, width)                                                 \
  struct __align__(sizeof(type) * width < 16 ? sizeof(type) * width : 16) { \
    type at[width];                                                         \
  }

#define READER(name, type, width)                              \
  typedef type name##_type;                                    \
  INLINE void read_##name(OPERANDS, uint32_t i, type* values); \
  INLINE type element_of_##name(OPERANDS, uint32_t i) {        \
    type values[width];                                        \
    READ(name, i, values);                                     \
    return values[0];                                          \
  }                                                            \
  INLINE void read_##name(OPERANDS, uint32_t i, type* values)

#define WRITER(name, type)                                                                  \
  typedef type name##_type;                                                                 \
  INLINE void write_##name(OPERANDS, uint32_t i, const type* values);                       \
  INLINE void put_into_##name(OPERANDS, uint32_t i, type value) { WRITE(name, i, &value); } \
  INLINE void write_##name(OPERANDS, uint32_t i, const type* values)

ACCESSORS

// Parameters of the kernels that change an element's type. Read by cffi.
//
// Each is (input) -> output, and its channels are elements. flip_sign_bits, widen_f16 and
// narrow_f16 read no parameters.
#ifndef NK_CONVERT_PARAMS_H
#define NK_CONVERT_PARAMS_H

#include <stdint.h>

// quantize_T and dequantize_T, where T is i8, u8, i16 or u16. Halves are rounded away from zero.
typedef struct {
  float scale;
  int32_t zero_point;
} nk_quantization_params;

// Named as NumPy names them.
typedef enum {
  NK_ELEMENT_BOOL,
  NK_ELEMENT_INT8,
  NK_ELEMENT_UINT8,
  NK_ELEMENT_INT16,
  NK_ELEMENT_UINT16,
  NK_ELEMENT_INT32,
  NK_ELEMENT_INT64,
  NK_ELEMENT_FLOAT32,
} nk_element_type;

// cast.
typedef struct {
  nk_element_type source, target;
} nk_cast_params;

#endif

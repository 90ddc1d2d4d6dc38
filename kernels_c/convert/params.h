// Parameters of the instructions of `map` that change an element's type. Read by cffi.
#ifndef NK_CONVERT_PARAMS_H
#define NK_CONVERT_PARAMS_H

#include <stdint.h>

// To or from 8 or 16 bits. Halves are rounded away from zero.
typedef struct {
  float scale;
  int32_t zero_point;
  int32_t is_signed;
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

typedef struct {
  nk_element_type source, target;
} nk_cast_params;

#endif

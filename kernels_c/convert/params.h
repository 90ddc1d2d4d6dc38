// Parameters of the kernels that change an element's type. Read by cffi.
#ifndef NK_CONVERT_PARAMS_H
#define NK_CONVERT_PARAMS_H

#include <stdint.h>

// dequantize_i8(input) -> output. Channels are elements.
typedef struct {
  float scale;
  int32_t zero_point;
} nk_quantization_params;

#endif

// numerics/quantized_softmax.py explains the arithmetic.
#include "kernels_c/kernel.h"
#include "kernels_c/reduce/params.h"

NK_KERNEL(softmax_i16, nk_softmax_params) {
  const int16_t *powers = args[1], *reciprocals = args[2];
  const int64_t length = p->length;
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const int16_t* input = (const int16_t*)args[0] + row * length;
    int16_t* output = (int16_t*)args[3] + row * length;
    int64_t largest = INT16_MIN, sum = 0;
    for (int64_t i = 0; i < length; i++) largest = nk_max(largest, input[i]);
    for (int64_t i = 0; i < length; i++) sum += output[i] = powers[largest - input[i]];

    const int exponent = 63 - __builtin_clzll((uint64_t)sum);
    const int64_t half = (int64_t)1 << (exponent - 1);
    const int64_t fraction = (((sum << 16) + half) >> exponent) - (1 << 16);
    const int64_t reciprocal = reciprocals[nk_min(fraction, UINT16_MAX)];
    for (int64_t i = 0; i < length; i++) {
      output[i] = (int16_t)((output[i] * reciprocal + half) >> exponent);
    }
  }
  return NK_STATUS_OK;
}

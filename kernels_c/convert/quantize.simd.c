#include "kernels_c/convert/params.h"
#include "kernels_c/simd/simd.h"

NK_TILED_KERNEL(dequantize_i8, nk_quantization_params, 1, NK_LANES) {
  const int8_t* input = args[0];
  float* output = args[1];
  for (int64_t i = range.channel_begin; i < range.channel_end; i += NK_LANES) {
    const int n = (int)nk_min(range.channel_end - i, NK_LANES);
    vf_store_n(output + i, vf_from_vi(vi_load_i8_n(input + i, n) - p->zero_point) * p->scale, n);
  }
  return NK_STATUS_OK;
}

#include "kernels_c/dynamic_range/params.h"
#include "kernels_c/dynamic_range/row_quantization.h"

NK_TILED_KERNEL(dequantize_sums, nk_dequantize_sums_params, 1, NK_LANES) {
  const int32_t* weight_sums = args[3];
  const float *weight_scales = args[4], *bias = args[5];
  const vf low = vf_splat(p->low), high = vf_splat(p->high);
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const int32_t* sums = (const int32_t*)args[0] + row * p->length;
    float* output = (float*)args[6] + row * p->length;
    const float scale = ((const float*)args[1])[row];
    const int32_t zero_point = ((const int32_t*)args[2])[row];
    NK_EACH_VECTOR(range.channel_begin, range.channel_end, {
      const vf real =
          dequantize(vi_read(sums + i, n), scale, zero_point, vi_read(weight_sums + i, n),
                     vf_read(weight_scales + i, n), vf_read(bias + i, n));
      vf_write(output + i, vf_clamp(real, low, high), n);
    });
  }
  return NK_STATUS_OK;
}

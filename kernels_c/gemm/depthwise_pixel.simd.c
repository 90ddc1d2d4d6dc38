// An int8 depthwise filter that covers its whole image, as a streaming model's does. Each input is
// used once, so nothing is worth widening beforehand.
#include "kernels_c/gemm/params.h"
#include "kernels_c/simd/dot.h"
#include "kernels_c/simd/lanes.h"

enum { VECTORS = 4 };

// Only a lone vector has fewer lanes than NK_LANES.
NK_INLINE void filter(const nk_depthwise_pixel_params* p, void* const* args, int64_t image,
                      int64_t channel, int n, const int vectors) {
  const int8_t* input = (const int8_t*)args[0] + image * p->taps * p->channels + channel;
  const int8_t* weights = (const int8_t*)args[1] + channel;
  vi sums[VECTORS];
  NK_UNROLL for (int v = 0; v < vectors; v++) {
    sums[v] = vi_read((const int32_t*)args[2] + channel + v * NK_LANES, n);
  }
  for (int64_t tap = 0; tap < p->taps; tap++, input += p->channels, weights += p->channels) {
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      const vi x = vi_read_i8(input + v * NK_LANES, n) - p->input_zero_point;
      sums[v] = vi_add(sums[v], x * vi_read_i8(weights + v * NK_LANES, n));
    }
  }
  int8_t* output = (int8_t*)args[4] + image * p->channels + channel;
  NK_UNROLL for (int v = 0; v < vectors; v++) {
    const vf steps =
        vf_from_vi(sums[v]) * vf_read((const float*)args[3] + channel + v * NK_LANES, n);
    const vi stored = vi_round(vf_clamp(steps, vf_splat(p->low), vf_splat(p->high)));
    vi_write_i8(output + v * NK_LANES, stored + p->zero_point, n);
  }
}

NK_TILED_KERNEL(depthwise_pixel_i8, nk_depthwise_pixel_params, 1, VECTORS* NK_LANES) {
  for (int64_t image = range.row_begin; image < range.row_end; image++) {
    int64_t channel = range.channel_begin;
    for (; channel + VECTORS * NK_LANES <= range.channel_end; channel += VECTORS * NK_LANES) {
      filter(p, args, image, channel, NK_LANES, VECTORS);
    }
    NK_EACH_VECTOR(channel, range.channel_end, filter(p, args, image, i, n, 1));
  }
  return NK_STATUS_OK;
}

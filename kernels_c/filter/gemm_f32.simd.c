#include "kernels_c/filter/formats.h"

typedef vf vsum;
enum { DEPTH = 1 };

NK_INLINE vf multiply_add(vf sums, vf inputs, vf weights) { return vf_fma(inputs, weights, sums); }

NK_INLINE vf clamp_sums(vf sums, const nk_epilogue* e) {
  return vf_clamp(sums, vf_splat(e->low), vf_splat(e->high));
}

#include "kernels_c/filter/gemm.h"

NK_TILED_KERNEL(gemm_f32, nk_gemm_params, NK_PANEL_PIXELS, NK_PANEL) {
  nk_each_strip(p, args, range, multiply_strip);
  return NK_STATUS_OK;
}

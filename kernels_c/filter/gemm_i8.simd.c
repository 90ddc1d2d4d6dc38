#include "kernels_c/filter/formats.h"

typedef vi vsum;
enum { DEPTH = NK_DOT_DEPTH };

NK_INLINE vi multiply_add(vi sums, vi inputs, vi weights) { return vi_dot(sums, inputs, weights); }

// Integer sums are clamped once they are requantised.
NK_INLINE vi clamp_sums(vi sums, __attribute__((unused)) const nk_epilogue* e) { return sums; }

#include "kernels_c/filter/gemm.h"

NK_TILED_KERNEL(gemm_i8, nk_gemm_params, NK_PANEL_PIXELS, NK_PANEL) {
  nk_each_strip(p, args, range, multiply_strip);
  return NK_STATUS_OK;
}

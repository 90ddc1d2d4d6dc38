// The GEMV of recurrent layers with float32 weights.
#include "kernels_c/recurrent/panels.h"

enum { MR = NK_REGISTERS / PANEL_VECTORS - 1 };

NK_TILED_KERNEL(pack_gates_f32, nk_gates_shape, 1, PANEL) {
  for (int64_t i = 0; i < nk_panel_count(p, range); i++) {
    const nk_panel panel = nk_panel_at(p, range, i, false);
    const float* weights = (const float*)args[0] + panel.channel * p->depth;
    float* packed = (float*)args[1] + panel.index * p->depth * PANEL;
    for (int64_t k = 0; k < p->depth; k++) {
      for (int unit = 0; unit < PANEL; unit++) {
        *packed++ = unit < panel.units ? weights[unit * p->depth + k] : 0.0f;
      }
    }
  }
  return NK_STATUS_OK;
}

NK_INLINE void multiply(const nk_gates_params* p, void* const* args, nk_panel panel, int64_t row,
                        int rows) {
  const float* x = (const float*)args[0] + row * p->input_stride;
  const float* weights = (const float*)args[1] + panel.index * p->shape.depth * PANEL;
  vf sums[MR][PANEL_VECTORS] = {0};
  for (int64_t k = 0; k < p->shape.depth; k++, weights += PANEL) {
    NK_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
      const vf w = vf_load(weights + v * NK_LANES);
      NK_UNROLL for (int r = 0; r < rows; r++) {
        sums[r][v] = vf_fma(vf_splat(x[r * p->input_stride + k]), w, sums[r][v]);
      }
    }
  }
  // A copy, because sums whose address is taken would not stay in registers.
  vf results[MR][PANEL_VECTORS];
  NK_UNROLL for (int r = 0; r < rows; r++) {
    NK_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) results[r][v] = sums[r][v];
  }
  for (int r = 0; r < rows; r++) nk_finish_floats(p, args, row + r, panel, results[r]);
}

NK_TILED_KERNEL(gates_f32, nk_gates_params, 1, PANEL) {
  for (int64_t i = 0; i < nk_panel_count(&p->shape, range); i++) {
    const nk_panel panel = nk_panel_at(&p->shape, range, i, p->descending);
    int64_t row = range.row_begin;
    for (; row + MR <= range.row_end; row += MR) {
      multiply(p, args, panel, row, MR);
    }
    for (; row + 2 <= range.row_end; row += 2) multiply(p, args, panel, row, 2);
    if (row < range.row_end) multiply(p, args, panel, row, 1);
  }
  return NK_STATUS_OK;
}

// The instruction of `map` that passes a gradient back through a clamp.
#include "kernels_c/elementwise/block.h"

NK_INLINE vf next_gradient(nk_reader* dy, nk_reader* y, vf low, vf high, int n) {
  const vf result = nk_next_floats(y, n);
  return (vf)((vi)nk_next_floats(dy, n) & ~((result <= low) | (result >= high)));
}

NK_MAP_LOOP(clamp_gradient, nk_clamp_gradient_params) {
  const vf low = vf_splat(p->low), high = vf_splat(p->high);
  vi copies[2];
  NK_EACH_ROW(row, block, 2) {
    nk_reader dy = nk_start_reading(row.x[0], sizeof(float), &copies[0]);
    nk_reader y = nk_start_reading(row.x[1], sizeof(float), &copies[1]);
    NK_WRITE_FLOATS((float*)row.y.at, 0, row.count,
                    ((void)i, next_gradient(&dy, &y, low, high, n)));
  }
  return NK_STATUS_OK;
}

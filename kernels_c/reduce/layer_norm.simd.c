#include "kernels_c/reduce/rows.h"

NK_INLINE vf squared(vf x) { return x * x; }

NK_INLINE void normalize_rows(nk_layer_norm_params p, void* const* args, int64_t first,
                              int64_t rows) {
  const int64_t length = p.length;
  const float *input = (const float*)args[0] + first * length, *gain = args[1], *shift = args[2];
  float* output = (float*)args[3] + first * length;
  vf means[NK_MAX_ROWS], scales[NK_MAX_ROWS];
#define DEVIATION (vf_read(input + row * length + i, n) - means[row])
  for (int64_t row = 0; row < rows; row++) {
    const nk_fold sum = {NK_REDUCE_SUM, false, input, 0};
    means[row] = p.centered ? nk_fold_run(sum, row * length, length) / (float)length : (vf){0};
  }
  for (int64_t row = 0; row < rows; row++) {
    vf squares;
    NK_SUM_ROW(squares, length, squared(DEVIATION));
    scales[row] = 1.0f / vf_sqrt(squares / (float)length + p.epsilon);
  }
  for (int64_t row = 0; row < rows; row++, output += length) {
    NK_EACH_VECTOR(0, length, {
      const vf normal = DEVIATION * scales[row];
      vf_write(output + i, vf_fma(normal, vf_read(gain + i, n), vf_read(shift + i, n)), n);
    });
  }
#undef DEVIATION
}

NK_KERNEL(layer_norm_f32, nk_layer_norm_params) {
  const int64_t together = nk_rows_together(p->length);
  for (int64_t row = range.row_begin; row < range.row_end; row += together) {
    normalize_rows(*p, args, row, nk_min(together, range.row_end - row));
  }
  return NK_STATUS_OK;
}

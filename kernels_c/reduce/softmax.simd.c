#include "kernels_c/reduce/rows.h"

NK_INLINE vf store_power(float* to, vf exponent, int n) {
  const vf power = vf_scaled_exp_of_negative(exponent);
  vf_write(to, power, n);
  return power;
}

NK_INLINE void softmax_rows(nk_softmax_params p, const float* input, float* output, int64_t rows) {
  const int64_t length = p.length;
  vf largest[NK_MAX_ROWS], sums[NK_MAX_ROWS];
#define EXPONENT ((vf_read(input + row * length + i, n) - largest[row]) * p.beta)
  for (int64_t row = 0; row < rows; row++) {
    largest[row] = nk_fold_run((nk_fold){NK_REDUCE_MAX, false, input, 0}, row * length, length);
  }
  for (int64_t row = 0; row < rows; row++) {
    NK_SUM_ROW(sums[row], length, store_power(output + row * length + i, EXPONENT, n));
  }
  for (int64_t row = 0; row < rows; row++, output += length) {
    if (p.log) {
      const vf log_sum = vf_log(sums[row] / NK_EXP_SCALE, false);
      NK_EACH_VECTOR(0, length, vf_write(output + i, EXPONENT - log_sum, n));
    } else {
      const vf share = 1.0f / sums[row];
      NK_EACH_VECTOR(0, length, vf_write(output + i, vf_read(output + i, n) * share, n));
    }
  }
#undef EXPONENT
}

NK_KERNEL(softmax_f32, nk_softmax_params) {
  const int64_t together = nk_rows_together(p->length);
  for (int64_t row = range.row_begin; row < range.row_end; row += together) {
    softmax_rows(*p, (const float*)args[0] + row * p->length, (float*)args[1] + row * p->length,
                 nk_min(together, range.row_end - row));
  }
  return NK_STATUS_OK;
}

#include "kernels_c/reduce/rows.h"

NK_INLINE vf store_power(float* to, vf exponent, int n) {
  const vf power = vf_scaled_exp_of_negative(exponent);
  vf_write(to, power, n);
  return power;
}

// The logarithm of a row's sum of powers, of which the largest is 1. A sum near 1 has lost the
// others' digits, so those are added up again for the series of log(1 + rest).
NK_INLINE vf log_of_sum(vf sum, const float* powers, int64_t length) {
  if (!(sum[0] < NK_EXP_SCALE * (1 + 0x1p-6f))) return vf_log(sum / NK_EXP_SCALE, false);
  vf rest;
#define POWER vf_read(powers + i, n)
  NK_SUM_ROW(rest, length, vf_select(POWER < NK_EXP_SCALE / 2, POWER, (vf){0}));
#undef POWER
  rest /= NK_EXP_SCALE;
  return rest * NK_POLYNOMIAL(rest, -1.0f / 4, 1.0f / 3, -1.0f / 2, 1);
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
      const vf log_sum = log_of_sum(sums[row], output, length);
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

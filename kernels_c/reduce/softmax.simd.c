#include "kernels_c/reduce/fold.h"

NK_KERNEL(softmax_f32, nk_softmax_params) {
  const int64_t length = p->length;
  const vf beta = vf_splat(p->beta);
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const float* input = (const float*)args[0] + row * length;
    float* output = (float*)args[1] + row * length;
    const vf largest = nk_fold_run((nk_fold){NK_REDUCE_MAX, false, input, 0}, 0, length);

    vf totals = {0};
    for (int64_t first = 0; first < length; first += NK_FOLD_DEPTH * NK_LANES) {
      vf part = {0};
      NK_EACH_VECTOR(first, nk_min(first + NK_FOLD_DEPTH * NK_LANES, length), {
        const vf power = vf_exp_of_negative((vf_read(input + i, n) - largest) * beta);
        vf_write(output + i, power, n);
        part += vf_first(power, n, 0.0f);
      });
      totals += part;
    }
    const vf sum = nk_fold_lanes((nk_fold){.function = NK_REDUCE_SUM}, totals);

    if (p->log) {
      const vf log_sum = vf_log(sum);
      NK_EACH_VECTOR(0, length,
                     vf_write(output + i, (vf_read(input + i, n) - largest) * beta - log_sum, n));
    } else {
      const vf share = 1.0f / sum;
      NK_EACH_VECTOR(0, length, vf_write(output + i, vf_read(output + i, n) * share, n));
    }
  }
  return NK_STATUS_OK;
}

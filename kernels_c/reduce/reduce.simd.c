// Reductions of float32 and int8.
#include "kernels_c/reduce/fold.h"

NK_INLINE void finish(bool quantized, const nk_reduce_params* p, vf total, void* output, int64_t at,
                      int n) {
  if (quantized) total *= p->multiplier;
  if (p->function == NK_REDUCE_MEAN) total /= (float)p->axis.length;
  if (quantized) {
    const vi steps = vi_round_away(vf_min(vf_max(total, vf_splat(-256.0f)), vf_splat(256.0f)));
    vi_write_i8((int8_t*)output + at, steps + p->output_zero_point, n);
  } else {
    vf_write((float*)output + at, total, n);
  }
}

NK_INLINE nk_status reduce_rows(nk_reduce_function function, bool quantized,
                                const nk_reduce_params* p, void* const* args, nk_range range) {
  const nk_fold fold = {function, quantized, args[0], p->input_zero_point};
  const int64_t length = p->axis.length, channels = p->axis.channels;
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const int64_t first = row * length * channels, result = row * channels;
    if (channels == 1) {
      finish(quantized, p, nk_fold_run(fold, first, length), args[1], result, 1);
      continue;
    }
    vf totals[NK_FOLD_WIDTH];
    int64_t channel = range.channel_begin;
    while (channel + NK_FOLD_WIDTH * NK_LANES <= range.channel_end) {
      nk_fold_columns(fold, first + channel, length, channels, NK_FOLD_WIDTH, NK_LANES, totals);
      for (int k = 0; k < NK_FOLD_WIDTH; k++, channel += NK_LANES) {
        finish(quantized, p, totals[k], args[1], result + channel, NK_LANES);
      }
    }
    NK_EACH_VECTOR(channel, range.channel_end, {
      nk_fold_columns(fold, first + i, length, channels, 1, n, totals);
      finish(quantized, p, totals[0], args[1], result + i, n);
    });
  }
  return NK_STATUS_OK;
}

NK_INLINE nk_status reduce(bool quantized, const nk_reduce_params* p, void* const* args,
                           nk_range range) {
  if (p->function == NK_REDUCE_MAX) return reduce_rows(NK_REDUCE_MAX, quantized, p, args, range);
  if (p->function == NK_REDUCE_MIN) return reduce_rows(NK_REDUCE_MIN, quantized, p, args, range);
  if (p->function == NK_REDUCE_PROD && !quantized) {
    return reduce_rows(NK_REDUCE_PROD, false, p, args, range);
  }
  return reduce_rows(NK_REDUCE_SUM, quantized, p, args, range);
}

NK_TILED_KERNEL(reduce_f32, nk_reduce_params, 1, NK_FOLD_WIDTH* NK_LANES) {
  return reduce(false, p, args, range);
}

NK_TILED_KERNEL(reduce_i8, nk_reduce_params, 1, NK_FOLD_WIDTH* NK_LANES) {
  return reduce(true, p, args, range);
}

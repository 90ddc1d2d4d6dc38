// Reductions of float32 and int8.
#include "kernels_c/reduce/fold.h"

#define BLOCK (NK_FOLD_WIDTH * NK_LANES)

NK_INLINE void finish(bool quantized, const nk_reduce_params* p, vf total, void* output, int64_t at,
                      int n) {
  if (quantized) total *= p->multiplier;
  if (p->function == NK_REDUCE_MEAN) total /= (float)p->axis.length;
  if (quantized) {
    const vi units = vi_round_away(vf_min(vf_max(total, vf_splat(-256.0f)), vf_splat(256.0f)));
    vi_write_i8((int8_t*)output + at, units + p->output_zero_point, n);
  } else {
    vf_write((float*)output + at, total, n);
  }
}

// Folds NK_LANES rows shorter than a block, one into each lane, in the order of nk_fold_run.
NK_INLINE vf fold_short_rows(nk_fold fold, int64_t first, int64_t length) {
  const float identity = nk_fold_identity(fold);
  vf totals[NK_LANES];
  NK_UNROLL for (int k = 0; k < NK_LANES; k++) totals[k] = vf_splat(identity);
  NK_EACH_VECTOR(0, length, {
    NK_UNROLL for (int k = 0; k < NK_LANES; k++) {
      const vf x = vf_first(nk_fold_read(fold, first + k * length + i, n), n, identity);
      totals[k] = nk_fold_combine(fold, totals[k], x);
    }
  });
  return nk_fold_lanes_of_each(fold, totals);
}

NK_INLINE nk_status reduce_rows(nk_reduce_function function, bool quantized,
                                const nk_reduce_params* p, void* const* args, nk_range range) {
  const nk_fold fold = {function, quantized, args[0], p->input_zero_point};
  const int64_t length = p->axis.length, channels = p->axis.channels;
  int64_t row = range.row_begin;
  for (; channels == 1 && length < BLOCK && row + NK_LANES <= range.row_end; row += NK_LANES) {
    finish(quantized, p, fold_short_rows(fold, row * length, length), args[1], row, NK_LANES);
  }
  for (; row < range.row_end; row++) {
    const int64_t first = row * length * channels, result = row * channels;
    if (channels == 1) {
      finish(quantized, p, nk_fold_run(fold, first, length), args[1], result, 1);
      continue;
    }
    for (int64_t c = range.channel_begin; c < range.channel_end; c += BLOCK) {
      const int count = (int)nk_min(range.channel_end - c, BLOCK);
      const int width = (int)nk_ceil_div(count, NK_LANES), n = count - (width - 1) * NK_LANES;
      vf totals[NK_FOLD_WIDTH] = {0};
      NK_UNROLL for (int w = 1; w <= NK_FOLD_WIDTH; w++) {  // Gives each width a loop of its own.
        if (w == width) nk_fold_columns(fold, first + c, length, channels, w, n, totals);
      }
      for (int k = 0; k < width; k++) {
        const int lanes = k + 1 < width ? NK_LANES : n;
        finish(quantized, p, totals[k], args[1], result + c + k * NK_LANES, lanes);
      }
    }
  }
  return NK_STATUS_OK;
}

NK_INLINE nk_status reduce(bool quantized, const nk_reduce_params* p, void* const* args,
                           nk_range range) {
  if (p->function == NK_REDUCE_MAX) return reduce_rows(NK_REDUCE_MAX, quantized, p, args, range);
  if (p->function == NK_REDUCE_MIN) return reduce_rows(NK_REDUCE_MIN, quantized, p, args, range);
  return reduce_rows(NK_REDUCE_SUM, quantized, p, args, range);
}

NK_TILED_KERNEL(reduce_f32, nk_reduce_params, 1, BLOCK) { return reduce(false, p, args, range); }

NK_TILED_KERNEL(reduce_i8, nk_reduce_params, 1, BLOCK) { return reduce(true, p, args, range); }

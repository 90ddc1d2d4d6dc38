// Reductions of int32 and int64.
#include "kernels_c/integers.h"
#include "kernels_c/reduce/params.h"

NK_INLINE int64_t fold(nk_reduce_function function, int size, const void* input, int64_t first,
                       nk_reduced_axis axis) {
  int64_t total = nk_read_integer(input, first, size);
  for (int64_t i = 1; i < axis.length; i++) {
    const int64_t x = nk_read_integer(input, first + i * axis.channels, size);
    if (function == NK_REDUCE_SUM) total = nk_add(total, x);
    if (function == NK_REDUCE_PROD) total = nk_multiply(total, x);
    if (function == NK_REDUCE_MAX) total = nk_max(total, x);
    if (function == NK_REDUCE_MIN) total = nk_min(total, x);
  }
  return total;
}

NK_INLINE int64_t reduce_column(int size, const nk_reduce_params* p, const void* input,
                                int64_t first) {
  switch (p->function) {
    case NK_REDUCE_PROD:
      return fold(NK_REDUCE_PROD, size, input, first, p->axis);
    case NK_REDUCE_MAX:
      return fold(NK_REDUCE_MAX, size, input, first, p->axis);
    case NK_REDUCE_MIN:
      return fold(NK_REDUCE_MIN, size, input, first, p->axis);
    case NK_REDUCE_MEAN:
      return fold(NK_REDUCE_SUM, size, input, first, p->axis) / p->axis.length;
    default:
      return fold(NK_REDUCE_SUM, size, input, first, p->axis);
  }
}

NK_INLINE nk_status reduce(int size, const nk_reduce_params* p, void* const* args, nk_range range) {
  const nk_reduced_axis axis = p->axis;
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    for (int64_t channel = range.channel_begin; channel < range.channel_end; channel++) {
      const int64_t first = row * axis.length * axis.channels + channel;
      nk_write_integer(args[1], row * axis.channels + channel, size,
                       reduce_column(size, p, args[0], first));
    }
  }
  return NK_STATUS_OK;
}

NK_KERNEL(reduce_i32, nk_reduce_params) { return reduce(4, p, args, range); }
NK_KERNEL(reduce_i64, nk_reduce_params) { return reduce(8, p, args, range); }

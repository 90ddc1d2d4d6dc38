// The index of the largest or smallest element, found by comparing integer keys.
#include "kernels_c/reduce/params.h"
#include "kernels_c/simd/lanes.h"

typedef enum { FLOAT32, INT32, INT8 } element_type;

// Keys are ordered as the elements are, or the other way round if `flip` is all ones. NaN gets the
// lowest key, but the highest in the lanes of `nan_wins`.
NK_INLINE vi read_keys(element_type type, const void* input, int64_t at, int n, vi flip,
                       vi nan_wins) {
  if (type == INT8) return vi_read_i8((const int8_t*)input + at, n) ^ flip;
  const vf x = vf_read((const float*)input + at, n);
  if (type == INT32) return (vi)x ^ flip;
  const vi size = (vi)vf_abs(x);
  return vi_select(x == x, vi_select(x < 0.0f, -size, size) ^ flip, nan_wins ^ INT32_MIN);
}

// The best key that each lane has seen, and where it first saw it.
typedef struct {
  vi key, index;
} winners;

NK_INLINE winners challenge(winners best, vi key, vi index) {
  return (winners){vi_max(key, best.key), vi_select(key > best.key, index, best.index)};
}

NK_INLINE int32_t search_run(element_type type, const void* input, int64_t first, int64_t length,
                             vi flip, vi leading_nan_wins) {
  const vi lowest = vi_splat(INT32_MIN);
  winners best = {lowest, {0}};
  NK_EACH_VECTOR(0, length, {
    const vi index = vi_lane_numbers() + (int32_t)i;
    const vi key = read_keys(type, input, first + i, n, flip, (index == 0) & leading_nan_wins);
    best = challenge(best, vi_select(vi_lane_numbers() < n, key, lowest), index);
  });
  NK_UNROLL for (int distance = NK_LANES / 2; distance > 0; distance /= 2) {
    const winners other = {vi_swap_lanes(best.key, distance), vi_swap_lanes(best.index, distance)};
    best.index = vi_select(other.key == best.key, vi_min(other.index, best.index), best.index);
    best = challenge(best, other.key, other.index);
  }
  return best.index[0];
}

NK_INLINE nk_status search(element_type type, const nk_arg_reduce_params* p, void* const* args,
                           nk_range range) {
  const int64_t length = p->axis.length, channels = p->axis.channels;
  const vi flip = vi_splat(p->largest ? 0 : -1);
  const vi leading_nan_wins = vi_splat(p->leading_nan_wins ? -1 : 0);
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const int64_t first = row * length * channels;
    int32_t* output = (int32_t*)args[1] + row * channels;
    if (channels == 1) {
      *output = search_run(type, args[0], first, length, flip, leading_nan_wins);
      continue;
    }
    NK_EACH_VECTOR(range.channel_begin, range.channel_end, {
      winners best = {read_keys(type, args[0], first + i, n, flip, leading_nan_wins), {0}};
      for (int64_t k = 1; k < length; k++) {
        const vi key = read_keys(type, args[0], first + k * channels + i, n, flip, (vi){0});
        best = challenge(best, key, vi_splat((int32_t)k));
      }
      vi_store_n(output + i, best.index, n);
    });
  }
  return NK_STATUS_OK;
}

NK_TILED_KERNEL(arg_reduce_f32, nk_arg_reduce_params, 1, NK_LANES) {
  return search(FLOAT32, p, args, range);
}

NK_TILED_KERNEL(arg_reduce_i32, nk_arg_reduce_params, 1, NK_LANES) {
  return search(INT32, p, args, range);
}

NK_TILED_KERNEL(arg_reduce_i8, nk_arg_reduce_params, 1, NK_LANES) {
  return search(INT8, p, args, range);
}

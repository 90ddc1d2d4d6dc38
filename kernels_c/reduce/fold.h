// Folds float32 or int8 elements, in float32 lanes.
#ifndef NK_REDUCE_FOLD_H
#define NK_REDUCE_FOLD_H

#include <float.h>

#include "kernels_c/reduce/params.h"
#include "kernels_c/simd/lanes.h"

// Independent accumulators, enough to hide an addition's latency.
#define NK_FOLD_WIDTH 4
// An accumulator takes this many terms and then starts afresh, so long sums stay accurate.
#define NK_FOLD_DEPTH 128

typedef struct {
  nk_reduce_function function;
  bool quantized;
  const void* input;
  int32_t zero_point;
} nk_fold;

NK_INLINE float nk_fold_identity(nk_fold fold) {
  if (fold.function == NK_REDUCE_MAX) return -FLT_MAX;
  return fold.function == NK_REDUCE_MIN ? FLT_MAX : 0.0f;
}

NK_INLINE vf nk_fold_combine(nk_fold fold, vf total, vf x) {
  if (fold.function == NK_REDUCE_MAX) return vf_max(x, total);
  if (fold.function == NK_REDUCE_MIN) return vf_min(x, total);
  return total + x;
}

NK_INLINE vf nk_fold_read(nk_fold fold, int64_t at, int n) {
  if (!fold.quantized) return vf_read((const float*)fold.input + at, n);
  return vf_from_vi(vi_read_i8((const int8_t*)fold.input + at, n) - fold.zero_point);
}

// Folds `count` rows, `stride` apart, into `width` totals: adjacent vectors, the last of n lanes.
NK_INLINE void nk_fold_columns(nk_fold fold, int64_t first, int64_t count, int64_t stride,
                               int width, int n, vf* totals) {
  const vf identity = vf_splat(nk_fold_identity(fold));
  NK_UNROLL for (int k = 0; k < width; k++) totals[k] = identity;
  for (; count > 0; count -= NK_FOLD_DEPTH) {
    vf parts[NK_FOLD_WIDTH];
    NK_UNROLL for (int k = 0; k < width; k++) parts[k] = identity;
    for (int64_t left = nk_min(count, NK_FOLD_DEPTH); left > 0; left--, first += stride) {
      NK_UNROLL for (int k = 0; k < width; k++) {
        const vf x = nk_fold_read(fold, first + k * NK_LANES, k + 1 < width ? NK_LANES : n);
        parts[k] = nk_fold_combine(fold, parts[k], x);
      }
    }
    NK_UNROLL for (int k = 0; k < width; k++) totals[k] =
        nk_fold_combine(fold, totals[k], parts[k]);
  }
}

// Leaves the result in every lane.
NK_INLINE vf nk_fold_lanes(nk_fold fold, vf x) {
  NK_UNROLL for (int distance = NK_LANES / 2; distance > 0; distance /= 2) {
    x = nk_fold_combine(fold, x, (vf)vi_swap_lanes((vi)x, distance));
  }
  return x;
}

// Leaves in lane i what nk_fold_lanes leaves in the first lane of x[i], for NK_LANES vectors.
NK_INLINE vf nk_fold_lanes_of_each(nk_fold fold, vf* x) {
  NK_UNROLL for (int distance = NK_LANES / 2; distance > 0; distance /= 2) {
    const vi upper = (vi_lane_numbers() & distance) != 0;
    NK_UNROLL for (int i = 0; i < distance; i++) {
      const vi a = (vi)x[i], b = (vi)x[i + distance];
      x[i] = nk_fold_combine(fold, (vf)vi_select(upper, vi_swap_lanes(b, distance), a),
                             (vf)vi_select(upper, b, vi_swap_lanes(a, distance)));
    }
  }
  return x[0];
}

// Folds adjacent elements, and leaves the result in every lane.
NK_INLINE vf nk_fold_run(nk_fold fold, int64_t first, int64_t count) {
  const int64_t block = NK_FOLD_WIDTH * NK_LANES, blocks = count / block;
  vf totals[NK_FOLD_WIDTH];
  nk_fold_columns(fold, first, blocks, block, NK_FOLD_WIDTH, NK_LANES, totals);
  vf total = nk_fold_combine(fold, nk_fold_combine(fold, totals[0], totals[1]),
                             nk_fold_combine(fold, totals[2], totals[3]));
  NK_EACH_VECTOR(first + blocks * block, first + count, {
    const vf x = vf_first(nk_fold_read(fold, i, n), n, nk_fold_identity(fold));
    total = nk_fold_combine(fold, total, x);
  });
  return nk_fold_lanes(fold, total);
}

#endif

// A warp's sums, of WARP_COLUMNS columns with all of the block's lines.
//
// In a step, lane 4g + t has run t of the weights of columns g, g + 8, and so on. The order of a
// sum's terms is free, so for tensor cores those runs are fragments just as they lie.
#pragma once

#include <ptx_matrix.cuh>

#include "dense_rows.cuh"

#define OWN_COLUMNS (WARP_COLUMNS / 8)
#define OWN_LINES (TENSOR_CORES ? (LINES + 7) / 8 * 2 : LINES)

#define EACH_SUM(c, l)      \
  UNROLLED (c, OWN_COLUMNS) \
    UNROLLED (l, OWN_LINES)

typedef struct {
  float at[OWN_COLUMNS][OWN_LINES];
} lane_sums;

#if TENSOR_CORES

INLINE uint32_t own_line(int l) { return l / 2 * 8 + threadIdx.x % 4 * 2 + l % 2; }

INLINE float line_scale(int l) { return SCALED ? line_scales()[own_line(l) % LINES] : 1.0f; }

INLINE void add_step(lane_sums* sums, const weight_run runs[OWN_COLUMNS], uint32_t step) {
  UNROLLED (unit, RUN / PER_UNIT) {
    uint32_t weights[OWN_COLUMNS / 2][2][4];
    UNROLLED (c, OWN_COLUMNS)
      UNROLLED (j, 4)
        weights[c / 2][j / 2][j % 2 * 2 + c % 2] = weight_pair(&runs[c], 4 * unit + j);
    UNROLLED (group, OWN_LINES / 2) {
      const uint32_t line = (8 * group + threadIdx.x % WARP / 4) % LINES;
      const uint4 x = *line_unit(line, step, threadIdx.x % 4, unit);
      const uint32_t rows[2][2] = {{x.x, x.y}, {x.z, x.w}};
      UNROLLED (c, OWN_COLUMNS / 2) {
        float fragment[4];
        UNROLLED (e, 4) fragment[e] = sums->at[2 * c + e / 2][2 * group + e % 2];
        UNROLLED (half, 2) multiply_half(fragment, weights[c][half], rows[half]);
        UNROLLED (e, 4) sums->at[2 * c + e / 2][2 * group + e % 2] = fragment[e];
      }
    }
  }
}

// Gives whether this lane has the warp's sum.
INLINE bool join_lanes(float* sum, int l) { return own_line(l) < LINES; }

#else

INLINE uint32_t own_line(int l) { return l; }

INLINE float line_scale(int l) { return 1.0f; }

INLINE void add_step(lane_sums* sums, const weight_run runs[OWN_COLUMNS], uint32_t step) {
  lane_sums added = {};
  UNROLLED (unit, RUN / PER_UNIT)
    UNROLLED (l, LINES) {
      const float4 x = *(const float4*)line_unit(l, step, threadIdx.x % 4, unit);
      const float row[4] = {x.x, x.y, x.z, x.w};
      UNROLLED (c, OWN_COLUMNS)
        UNROLLED (e, 4)
          added.at[c][l] = fmaf(row[e], unscaled_weight(&runs[c], 4 * unit + e), added.at[c][l]);
    }
  EACH_SUM(c, l) {
    const float scale = BLOCK ? half_to_float(runs[c].scale) : 1.0f;
    sums->at[c][l] = fmaf(added.at[c][l], scale, sums->at[c][l]);
  }
}

INLINE bool join_lanes(float* sum, int l) {
  UNROLLED (bit, 2) *sum += __shfl_xor_sync(ALL_LANES, *sum, 1 << bit);
  return threadIdx.x % 4 == 0;
}

#endif

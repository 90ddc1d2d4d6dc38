// A block's rows, a slab of their depth at a time: from memory into registers, through the norm,
// and into lines of shared memory.
//
// MEMBERS threads share a row, and take pieces of it in turn. For tensor cores a row becomes PARTS
// lines of float16: its nearest numbers, and then what those leave out.
#pragma once

#include "dense_weights.cuh"

#define MEMBERS (THREADS / TILE_ROWS)
#define PIECES ((SLAB / PIECE + MEMBERS - 1) / MEMBERS)
#define LINES (PARTS * TILE_ROWS)
#define REST_FACTOR 0x1p11f  // Gives the second part the range of the first.

#define EACH_VALUE(p, e) \
  UNROLLED (p, PIECES)   \
    UNROLLED (e, PIECE)

typedef struct {
  float at[PIECES][PIECE];
} row_share;

// The start of this thread's piece within the slab.
INLINE uint32_t piece_start(int p) { return (p * MEMBERS + threadIdx.x % MEMBERS) * PIECE; }

INLINE bool has_piece(int p, uint32_t slab) {
  return piece_start(p) < SLAB && (DEPTH % SLAB == 0 || slab * SLAB + piece_start(p) < DEPTH);
}

INLINE void load_share(row_share* x, uint32_t row, uint32_t slab, OPERANDS) {
  *x = {};
  UNROLLED (p, PIECES)
    if (has_piece(p, slab)) READ(x, row * DEPTH + slab * SLAB + piece_start(p), x->at[p]);
}

// Gives every member the sum or the maximum of their values. Each use in a slab has its own `use`.
INLINE float fold_row(float x, bool is_sum, int use) {
#define FOLDED(other) (is_sum ? x + (other) : fmaxf(x, other))
  UNROLL for (int apart = 1; apart < MEMBERS && apart < WARP; apart *= 2) {
    x = FOLDED(__shfl_xor_sync(ALL_LANES, x, apart));
  }
  if (MEMBERS <= WARP) return x;
  __shared__ float of_warps[3][THREADS / WARP];
  if (threadIdx.x % WARP == 0) of_warps[use][threadIdx.x / WARP] = x;
  __syncthreads();
  const float* own = of_warps[use] + threadIdx.x / MEMBERS * (MEMBERS / WARP);
  x = own[0];
  UNROLL for (int k = 1; k < MEMBERS / WARP; k++) x = FOLDED(own[k]);
  return x;
#undef FOLDED
}

#if NORMED  // Then there is one slab.

// The gains and the shifts follow the lines.
INLINE float4* norm_constants(int which) {
  return (float4*)(shared_memory() + LINES * LINE_BYTES) + which * (DEPTH / 4);
}

INLINE void load_norm(const float4* gains, const float4* shifts) {
  for (uint32_t k = threadIdx.x; k < DEPTH / 4; k += THREADS) {
    const float4 gain = gains[k], shift = shifts[k];
    norm_constants(0)[k] = gain;
    norm_constants(1)[k] = shift;
  }
  __syncthreads();
}

INLINE void normalize(row_share* x) {
  float sum = 0.0f, squares = 0.0f;
  if (CENTERED) {
    EACH_VALUE(p, e) sum += x->at[p][e];
    const float mean = fold_row(sum, true, 0) / DEPTH;
    EACH_VALUE(p, e) x->at[p][e] -= has_piece(p, 0) ? mean : 0.0f;
  }
  EACH_VALUE(p, e) squares = fmaf(x->at[p][e], x->at[p][e], squares);
  const float scale = float_rsqrt(fold_row(squares, true, 1) / DEPTH + EPSILON);
  UNROLLED (p, PIECES) {
    if (!has_piece(p, 0)) continue;
    typedef VECTOR(float, PIECE) piece;
    const piece gain = *(const piece*)(norm_constants(0) + piece_start(p) / 4);
    const piece shift = *(const piece*)(norm_constants(1) + piece_start(p) / 4);
    UNROLLED (e, PIECE) x->at[p][e] = fmaf(x->at[p][e] * scale, gain.at[e], shift.at[e]);
  }
}

#endif

// Where a unit of 16 bytes lies. Four lanes read a step's four runs at once, so their units
// alternate.
#define PER_UNIT (TENSOR_CORES ? 8 : 4)
INLINE uint4* line_unit(uint32_t line, uint32_t step, uint32_t run, uint32_t unit) {
  return (uint4*)(shared_memory() + line * LINE_BYTES) + (step * (RUN / PER_UNIT) + unit) * 4 + run;
}

INLINE void store_unit(uint32_t line, uint32_t k, const uint32_t words[4]) {
  *line_unit(line, k / STEP, k / RUN % 4, k % RUN / PER_UNIT) =
      make_uint4(words[0], words[1], words[2], words[3]);
}

#if TENSOR_CORES

// What a line's numbers must be multiplied by.
INLINE float* line_scales(void) {
  __shared__ float scales[LINES];
  return scales;
}

// Multiplies by the power of two that brings the largest magnitude to the top of float16's range.
INLINE void scale_share(row_share* x) {
  float largest = 0x1p-100f;
  EACH_VALUE(p, e) largest = fmaxf(largest, fabsf(x->at[p][e]));
  const uint32_t exponent = (__float_as_uint(fold_row(largest, false, 2)) >> 23) - 14;
  EACH_VALUE(p, e) x->at[p][e] *= __uint_as_float((254 - exponent) << 23);
  if (threadIdx.x % MEMBERS) return;
  const float scale = __uint_as_float(exponent << 23);
  UNROLLED (part, PARTS)
    line_scales()[part * TILE_ROWS + threadIdx.x / MEMBERS] = part ? scale / REST_FACTOR : scale;
}

INLINE float rest_of(float x, half_bits nearest) {
  return (x - half_to_float(nearest)) * REST_FACTOR;
}

// In the order in which the weights are paired.
INLINE void store_share(row_share* x) {
  if (SCALED) scale_share(x);
  UNROLLED (p, PIECES) {
    if (piece_start(p) >= SLAB) continue;
    UNROLLED (unit, PIECE / PER_UNIT) {
      uint32_t parts[2][4];
      UNROLLED (j, 4) {
        const float* first = &x->at[p][first_of_pair(4 * unit + j)];
        const uint32_t nearest = parts[0][j] = pair_of(first[0], first[PER_WORD / 2]);
        parts[1][j] =
            pair_of(rest_of(first[0], nearest), rest_of(first[PER_WORD / 2], nearest >> 16));
      }
      UNROLLED (part, PARTS)
        store_unit(part * TILE_ROWS + threadIdx.x / MEMBERS, piece_start(p) + unit * PER_UNIT,
                   parts[part]);
    }
  }
}

#else

INLINE void store_share(row_share* x) {
  UNROLLED (p, PIECES) {
    if (piece_start(p) >= SLAB) continue;
    UNROLLED (unit, PIECE / PER_UNIT) {
      uint32_t words[4];
      UNROLLED (e, 4) words[e] = __float_as_uint(x->at[p][unit * PER_UNIT + e]);
      store_unit(threadIdx.x / MEMBERS, piece_start(p) + unit * PER_UNIT, words);
    }
  }
}

#endif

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

#define QUADS ((DEPTH / 4 + THREADS - 1) / THREADS)

// A thread's part of the gains or the shifts, on its way to shared memory.
typedef struct {
  float4 at[QUADS];
} norm_share;

// The gains and then the shifts follow the lines. Neighbours take the same quad of their pieces.
INLINE float4* norm_quad(bool of_shifts, uint32_t k) {
  float4* quads = (float4*)(shared_memory() + LINES * LINE_BYTES) + of_shifts * (DEPTH / 4);
  return quads + k % PIECE / 4 * (DEPTH / PIECE) + k / PIECE;
}

#define EACH_QUAD(q, k) \
  UNROLLED (q, QUADS)   \
    if (const uint32_t k = 4 * (q * THREADS + threadIdx.x); k < DEPTH)

INLINE void load_norm(norm_share* share, const float4* constants) {
  EACH_QUAD(q, k) share->at[q] = constants[k / 4];
}

INLINE void store_norm(const norm_share* share, bool of_shifts) {
  EACH_QUAD(q, k) * norm_quad(of_shifts, k) = share->at[q];
}

INLINE void standardize(row_share* x) {
  float sum = 0.0f, squares = 0.0f;
  if (CENTERED) {
    EACH_VALUE(p, e) sum += x->at[p][e];
    const float mean = fold_row(sum, true, 0) / DEPTH;
    EACH_VALUE(p, e) x->at[p][e] -= has_piece(p, 0) ? mean : 0.0f;
  }
  EACH_VALUE(p, e) squares = fmaf(x->at[p][e], x->at[p][e], squares);
  const float scale = rsqrtf(fmaf(fold_row(squares, true, 1), 1.0f / DEPTH, EPSILON));
  EACH_VALUE(p, e) x->at[p][e] *= has_piece(p, 0) ? scale : 0.0f;
}

INLINE void gain_and_shift(row_share* x, bool has_gains, bool has_shifts) {
  if (MEMBERS <= WARP && (has_gains || has_shifts)) __syncthreads();  // Or the folds have.
  UNROLLED (p, PIECES) {
    if (!has_piece(p, 0)) continue;
    UNROLLED (q, PIECE / 4) {
      const uint32_t k = piece_start(p) + 4 * q;
      const float4 gain = has_gains ? *norm_quad(false, k) : make_float4(1, 1, 1, 1);
      const float4 shift = has_shifts ? *norm_quad(true, k) : make_float4(0, 0, 0, 0);
      float* quad = &x->at[p][4 * q];
      quad[0] = fmaf(quad[0], gain.x, shift.x), quad[1] = fmaf(quad[1], gain.y, shift.y);
      quad[2] = fmaf(quad[2], gain.z, shift.z), quad[3] = fmaf(quad[3], gain.w, shift.w);
    }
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

// Divides by the power of two that brings the largest magnitude to the top of float16's range.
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

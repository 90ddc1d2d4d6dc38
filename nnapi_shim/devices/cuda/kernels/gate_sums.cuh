// A row times the weights of GATES gates, in the ARITHMETIC of primitives/recurrent.py. LANES
// adjoining threads share a row. Both factors are first made `number`s, less their zero points.
#pragma once

#include "recurrent.cuh"
#include "row_quantization.cuh"

#define FLOAT 0
#define DYNAMIC_RANGE 1
#define FIXED_POINT 2

#if ARITHMETIC == FLOAT
typedef float weight_type, number;
INLINE number weight_number(weight_type weight) { return weight; }
INLINE number multiply_add(number a, number b, number sum) { return fmaf(a, b, sum); }
#else
typedef int8_t weight_type;
typedef uint32_t number;
INLINE number weight_number(weight_type weight) { return weight - WEIGHT_ZERO_POINT; }
INLINE number multiply_add(number a, number b, number sum) { return a * b + sum; }
#endif

#if ARITHMETIC == FIXED_POINT
typedef int8_t row_type;
typedef int32_t sum_type;

INLINE number row_number(int32_t x, row_quantization) { return x - INPUT_ZERO_POINT; }

INLINE sum_type gate_sum(number total, float, int gate, sum_type bias, sum_type addend) {
  const rescale rescales[] = {RESCALES};
  return rescaled_within(total + bias, rescales[gate], addend + ZERO_POINT, BOUNDS);
}
#else
typedef float row_type, sum_type;

INLINE number row_number(float x, row_quantization q) {
#if ARITHMETIC == DYNAMIC_RANGE
  return quantize(x, q) - (int32_t)q.zero_point;
#else
  return x;
#endif
}

INLINE sum_type gate_sum(number total, float row_scale, int gate, sum_type bias, sum_type addend) {
#if ARITHMETIC == DYNAMIC_RANGE
  const float scales[] = {SCALES};
  return (int32_t)total * (row_scale * scales[gate]) + bias + addend;
#else
  return total + bias + addend;
#endif
}
#endif

// From the extremes of each lane's share of the row, and of zero. Only dynamic range has any.
INLINE row_quantization quantization_of(float low, float high) {
#if ARITHMETIC == DYNAMIC_RANGE
  UNROLL for (int apart = 1; apart < LANES; apart *= 2) {
    low = fminf(low, __shfl_xor_sync(ALL_LANES, low, apart));
    high = fmaxf(high, __shfl_xor_sync(ALL_LANES, high, apart));
  }
  return choose_quantization(low, high, ASYMMETRIC);
#else
  return {};
#endif
}

// Adds up the lanes' parts of ROWS rows, which is a power of two and at most LANES. A lane gets the
// totals of row `lane % ROWS`, in parts[0]: each exchange halves the rows that it looks after.
INLINE void add_up_lanes(number parts[ROWS][GATES]) {
  UNROLL for (int half = ROWS / 2; half > 0; half /= 2) {
    const bool is_upper = threadIdx.x & half;
    UNROLL for (int r = 0; r < half; r++) {
      UNROLL for (int g = 0; g < GATES; g++) {
        const number lower = parts[r][g], upper = parts[r + half][g];
        parts[r][g] =
            (is_upper ? upper : lower) + __shfl_xor_sync(ALL_LANES, is_upper ? lower : upper, half);
      }
    }
  }
  UNROLL for (int apart = ROWS; apart < LANES; apart *= 2) {
    UNROLL for (int g = 0; g < GATES; g++) {
      parts[0][g] += __shfl_xor_sync(ALL_LANES, parts[0][g], apart);
    }
  }
}

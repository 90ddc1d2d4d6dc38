// Products of squares of 16 x 16, which a warp holds as ptx_matrix.cuh says: in float16 if HALF,
// and else as pairs of TF32 numbers, which is as accurate as float32.
#pragma once

#include <ptx_matrix.cuh>

#include "functions.cuh"

#define SIDE 16
#define LANE (threadIdx.x % WARP)

// Lane 4g + t has the columns 8j + 2t and 8j + 2t + 1 of the row 8i + g, in at[j][2i] and the next.
typedef struct {
  float at[2][4];
} square;

// A square that is ready to be multiplied. Its columns are the terms of the sums.
typedef struct {
#if HALF
  uint32_t pairs[2][2];  // By i and j.
#else
  uint32_t high[2][2][2], low[2][2][2];
#endif
} factor;

// Floats or halves in shared memory. Its rows, or else its columns, begin `pitch` elements apart.
typedef struct {
  const char* start;
  uint32_t element_bytes, pitch;
  bool is_by_rows;
} matrix;

INLINE const char* address_in(matrix m, uint32_t row, uint32_t column) {
  const uint32_t index = m.is_by_rows ? row * m.pitch + column : column * m.pitch + row;
  return m.start + index * m.element_bytes;
}

INLINE float element_in(matrix m, uint32_t row, uint32_t column) {
  const char* address = address_in(m, row, column);
  return m.element_bytes == 2 ? half_to_float(*(const half_bits*)address) : *(const float*)address;
}

INLINE float2 pair_in(matrix m, uint32_t row, uint32_t column) {
  if (m.is_by_rows && m.element_bytes == 4) return *(const float2*)address_in(m, row, column);
  return make_float2(element_in(m, row, column), element_in(m, row, column + 1));
}

INLINE factor factor_of(square x) {
  factor f;
  UNROLLED (i, 2)
    UNROLLED (j, 2) {
#if HALF
      f.pairs[i][j] = floats_to_halves(x.at[j][2 * i], x.at[j][2 * i + 1]);
#else
      UNROLLED (e, 2) {
        f.high[i][j][e] = __float_as_uint(x.at[j][2 * i + e]);
        f.low[i][j][e] = split_tf32(&f.high[i][j][e]);
      }
#endif
    }
  return f;
}

INLINE factor load_factor(matrix m, uint32_t row, uint32_t column) {
#if HALF
  if (m.element_bytes == 2) {
    uint32_t words[4];
    row += LANE / 16 * 8, column += LANE / 8 % 2 * 8;
    if (m.is_by_rows) load_fragments(words, address_in(m, row + LANE % 8, column));
    if (!m.is_by_rows) load_transposed_fragments(words, address_in(m, row, column + LANE % 8));
    return {{{words[0], words[1]}, {words[2], words[3]}}};
  }
#endif
  square x;
  UNROLLED (i, 2)
    UNROLLED (j, 2) {
      const float2 pair = pair_in(m, row + 8 * i + LANE / 4, column + 8 * j + LANE % 4 * 2);
      x.at[j][2 * i] = pair.x, x.at[j][2 * i + 1] = pair.y;
    }
  return factor_of(x);
}

// Adds the product of a and the transpose of b.
INLINE void add_product(square* sums, factor a, factor b) {
#if HALF
  const uint32_t words[4] = {a.pairs[0][0], a.pairs[1][0], a.pairs[0][1], a.pairs[1][1]};
  UNROLLED (i, 2) multiply_half(sums->at[i], words, b.pairs[i]);
#else
  UNROLLED (i, 2) {
    // A long sum would drift towards zero in the tensor cores, so this one is added outside.
    float large[4] = {0}, small[4] = {0};
    UNROLLED (j, 2) {
      uint32_t high[4], low[4];
      UNROLLED (k, 4) high[k] = a.high[k % 2][j][k / 2], low[k] = a.low[k % 2][j][k / 2];
      multiply_tf32(large, high, b.high[i][j]);
      multiply_tf32(small, low, b.high[i][j]);
      multiply_tf32(small, high, b.low[i][j]);
    }
    UNROLLED (k, 4)  // Infinity's low part is NaN.
      sums->at[i][k] += fabsf(large[k]) < INFINITY ? large[k] + small[k] : large[k];
  }
#endif
}

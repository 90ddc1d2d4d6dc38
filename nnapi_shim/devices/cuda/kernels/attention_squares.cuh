// Products of squares of 16 x 16, which a warp holds as ptx_matrix.cuh says: in float16 if HALF,
// and else as pairs of TF32 numbers, which is as accurate as float32.
#pragma once

#include <ptx_matrix.cuh>

#include "functions.cuh"

#define SIDE 16
#define ROW_HALVES (ROWS > 8 ? 2 : 1)  // Of a left factor and of sums, those that have any use.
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

INLINE square load_square(matrix m, uint32_t row, uint32_t column) {
  square x;
  UNROLLED (i, 2)
    UNROLLED (j, 2) {
      const float2 pair = pair_in(m, row + 8 * i + LANE / 4, column + 8 * j + LANE % 4 * 2);
      x.at[j][2 * i] = pair.x, x.at[j][2 * i + 1] = pair.y;
    }
  return x;
}

// In both methods `add_product` adds the product of a and the transpose of b to `sums`, but for a
// small `rest`. `add_rest` adds that too, once it has been gathered from any number of products.
#if HALF

INLINE factor packed(square x, int halves) {
  factor f = {};
  UNROLLED (i, halves)
    UNROLLED (j, 2) f.pairs[i][j] = floats_to_halves(x.at[j][2 * i], x.at[j][2 * i + 1]);
  return f;
}

INLINE factor left_factor(square x) { return packed(x, ROW_HALVES); }

INLINE factor load_right(matrix m, uint32_t row, uint32_t column) {
  if (m.element_bytes == 4) return packed(load_square(m, row, column), 2);
  uint32_t words[4];
  row += LANE / 16 * 8, column += LANE / 8 % 2 * 8;
  if (m.is_by_rows) load_fragments(words, address_in(m, row + LANE % 8, column));
  if (!m.is_by_rows) load_transposed_fragments(words, address_in(m, row, column + LANE % 8));
  return {{{words[0], words[1]}, {words[2], words[3]}}};
}

INLINE factor load_left(matrix m, uint32_t column) { return load_right(m, 0, column); }

INLINE void add_product(square* sums, square* rest, factor a, factor b) {
  const uint32_t words[4] = {a.pairs[0][0], a.pairs[1][0], a.pairs[0][1], a.pairs[1][1]};
  UNROLLED (i, 2) multiply_half(sums->at[i], words, b.pairs[i]);
}

INLINE void add_rest(square* sums, square rest) {}

#else

// With eight rows or fewer, their low parts take the place of the others, which saves a product.
INLINE factor left_factor(square x) {
  factor f;
  UNROLLED (i, ROW_HALVES)
    UNROLLED (k, 4) {
      f.high[i][k / 2][k % 2] = __float_as_uint(x.at[k / 2][2 * i + k % 2]);
      f.low[i][k / 2][k % 2] = split_tf32(&f.high[i][k / 2][k % 2]);
      if (ROW_HALVES == 1)
        f.high[1][k / 2][k % 2] = f.low[1][k / 2][k % 2] = f.low[0][k / 2][k % 2];
    }
  return f;
}

// Cutting takes half the time of rounding. As the left factors are rounded, the product of the two
// low parts, which is left out, is still of either sign.
INLINE factor load_right(matrix m, uint32_t row, uint32_t column) {
  const square x = load_square(m, row, column);
  factor f;
  UNROLLED (i, 2)
    UNROLLED (k, 4) {
      const float whole = x.at[k / 2][2 * i + k % 2];
      const uint32_t high = f.high[i][k / 2][k % 2] = __float_as_uint(whole) & 0xffffe000;
      f.low[i][k / 2][k % 2] = __float_as_uint(whole - __uint_as_float(high));
    }
  return f;
}

INLINE factor load_left(matrix m, uint32_t column) {
  return left_factor(load_square(m, 0, column));
}

INLINE void add_product(square* sums, square* rest, factor a, factor b) {
  UNROLLED (i, 2) {
    // A long sum would drift towards zero in the tensor cores, so this one is added outside.
    float large[4] = {0};
    UNROLLED (j, 2) {
      uint32_t high[4], low[4];
      UNROLLED (k, 4) high[k] = a.high[k % 2][j][k / 2], low[k] = a.low[k % 2][j][k / 2];
      multiply_tf32(large, high, b.high[i][j]);
      if (ROW_HALVES == 2) multiply_tf32(rest->at[i], low, b.high[i][j]);
      multiply_tf32(rest->at[i], high, b.low[i][j]);
    }
    UNROLLED (k, 4) sums->at[i][k] += large[k];
  }
}

INLINE void add_rest(square* sums, square rest) {
  UNROLLED (j, 2)
    UNROLLED (k, 2 * ROW_HALVES) {
      float* sum = &sums->at[j][k];
      if (ROW_HALVES == 1) rest.at[j][k] += sum[2], sum[2] = 0;
      if (fabsf(*sum) < INFINITY) *sum += rest.at[j][k];  // Infinity's rest is NaN.
    }
}

#endif

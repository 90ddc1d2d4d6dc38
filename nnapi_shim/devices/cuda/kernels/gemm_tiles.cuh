// Brings tiles of a product's operands into shared memory, a line for each row of a and each column
// of b. No matrix of windows is ever made: a's rows are gathered from the image.
//
// A thread moves runs of *_RUN elements, which never straddle taps, and *_LANES threads share a
// line. With *_COPIED, bytes are copied in the background; otherwise they come through a reader.
#pragma once

#define A_LINES_AT_ONCE (THREADS / A_LANES)
#define A_LINES ((TILE_ROWS + A_LINES_AT_ONCE - 1) / A_LINES_AT_ONCE)
#define B_LINES_AT_ONCE (THREADS / B_LANES)
#define B_LINES ((TILE_COLUMNS + B_LINES_AT_ONCE - 1) / B_LINES_AT_ONCE)

#if METHOD == HALF
#define TO_ELEMENT float_to_half
#else
#define TO_ELEMENT
#endif

// Where a thread's lines begin. Those past the matrix's edge are not read, and give no results.
typedef struct {
  uint32_t a[A_LINES], top[A_LINES], left[A_LINES];  // Padding wraps around to large numbers.
  uint32_t b[B_LINES];
  bool has_a[A_LINES], has_b[B_LINES];
} line_starts;

INLINE void find_lines(line_starts* starts, const position* tile) {
  UNROLLED (i, A_LINES) {
    const uint32_t line = threadIdx.x / A_LANES + i * A_LINES_AT_ONCE;
    const pixel at = pixel_of(tile->first_row + line);
    starts->has_a[i] = ROWS % TILE_ROWS == 0 || line < ROWS - tile->first_row;
    starts->top[i] = at.y * Y_STRIDE - Y_BEFORE;
    starts->left[i] = at.x * X_STRIDE - X_BEFORE;
    const uint32_t corner = (at.image * HEIGHT + starts->top[i]) * WIDTH + starts->left[i];
    starts->a[i] = tile->matrix * A_MATRIX_STRIDE + corner * CHANNELS;
    if (PADDED && !starts->has_a[i]) starts->top[i] = 1u << 31;  // One test then does for both.
  }
  UNROLLED (i, B_LINES) {
    const uint32_t line = threadIdx.x / B_LANES + i * B_LINES_AT_ONCE;
    const uint32_t column = tile->first_column + column_of(line);
    starts->has_b[i] = COLUMNS % TILE_COLUMNS == 0 || column < COLUMNS;
    starts->b[i] = tile->matrix * B_MATRIX_STRIDE + column * B_COLUMN_STRIDE;
  }
}

// Stores one run of an operand, or `fill` if it is not present.
#define READ_RUN(operand, run, target, index, present, fill)  \
  {                                                           \
    operand##_type values[run];                               \
    UNROLLED (e, run) values[e] = fill;                       \
    if (present) READ(operand, index, values);                \
    typedef VECTOR(ELEMENT_TYPE, run) whole;                  \
    whole elements;                                           \
    UNROLLED (e, run) elements.at[e] = TO_ELEMENT(values[e]); \
    *(whole*)(target) = elements;                             \
  }

INLINE void load_a(char* tile, uint32_t number, const line_starts* starts, const ELEMENT_TYPE* a,
                   OPERANDS) {
  UNROLLED (turn, TILE_DEPTH / A_RUN / A_LANES) {
    const uint32_t within = (turn * A_LANES + threadIdx.x % A_LANES) * A_RUN;
    const uint32_t k = number * TILE_DEPTH + within, tap = Y_TAPS * X_TAPS > 1 ? k / INPUTS : 0;
    const uint32_t down = tap / X_TAPS * Y_DILATION, across = tap % X_TAPS * X_DILATION;
    const uint32_t offset = (down * WIDTH + across) * CHANNELS + k - tap * INPUTS;
    UNROLLED (i, A_LINES) {
      const uint32_t line = threadIdx.x / A_LANES + i * A_LINES_AT_ONCE;
      if (TILE_ROWS % A_LINES_AT_ONCE && line >= TILE_ROWS) continue;
      char* target = tile + place(line, within * sizeof(ELEMENT_TYPE));
      const bool inside = PADDED
                              ? starts->top[i] + down < HEIGHT && starts->left[i] + across < WIDTH
                              : starts->has_a[i];
      const bool present = inside && (DEPTH == WHOLE_DEPTH || k < DEPTH);
      const uint32_t index = starts->a[i] + offset;
#if A_COPIED
      if (A_ZERO && !present) {
        UNROLLED (w, A_RUN / 4) ((uint32_t*)target)[w] = (uint8_t)A_ZERO * 0x01010101u;
      } else {
        start_copy(target, a + (present ? index : 0), A_RUN * sizeof *a, present, A_STREAMED);
      }
#else
      READ_RUN(a, A_RUN, target, index, present, A_ZERO)
#endif
    }
  }
}

INLINE void load_b(char* tile, uint32_t number, const line_starts* starts, const ELEMENT_TYPE* b,
                   OPERANDS) {
  UNROLLED (turn, TILE_DEPTH / B_RUN / B_LANES) {
    const uint32_t within = (turn * B_LANES + threadIdx.x % B_LANES) * B_RUN;
    const uint32_t k = number * TILE_DEPTH + within;
    UNROLLED (i, B_LINES) {
      const uint32_t line = threadIdx.x / B_LANES + i * B_LINES_AT_ONCE;
      if (TILE_COLUMNS % B_LINES_AT_ONCE && line >= TILE_COLUMNS) continue;
      char* target = tile + place(line, within * sizeof(ELEMENT_TYPE));
      const bool present = starts->has_b[i] && (B_DEPTH == WHOLE_DEPTH || k < B_DEPTH);
      const uint32_t index = starts->b[i] + k * B_DEPTH_STRIDE;
#if B_COPIED
      start_copy(target, b + (present ? index : 0), B_RUN * sizeof *b, present, B_STREAMED);
#else
      READ_RUN(b, B_RUN, target, index, present, 0)
#endif
    }
  }
}

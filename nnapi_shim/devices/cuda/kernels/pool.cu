// Pool and WindowSum. A group's terms are a window's pixels, TAPS_IN_ROW to a row.
#include "image.cuh"
#include "thread_group.cuh"

enum { AVERAGE, MAX, L2, SUM };

#if IS_QUANTIZED
typedef int32_t total_type;
#define LOWEST (-128)
#else
typedef float total_type;
#define LOWEST (-INFINITY)
#endif

GROUP_FOLD(fold, total_type, KIND == MAX ? (b > a ? b : a) : a + b)

// The part of a window that lies in the image, along one axis.
typedef struct {
  uint32_t first, count;
} extent;

INLINE extent extent_at(uint32_t place, int64_t size, int64_t stride, int64_t before, int64_t end) {
  const int64_t start = place * stride - before, first = integer_maximum(start, 0);
  return {(uint32_t)first, (uint32_t)(integer_minimum(start + size, end) - first)};
}

INLINE y_type finish(total_type total, uint32_t area) {
#if IS_QUANTIZED
  if (KIND == AVERAGE) {
    total += ROUNDING_BIAS * area;
    const int32_t size = ((total < 0 ? -total : total) + area / 2) / area;
    total = (total < 0 ? -size : size) - ROUNDING_BIAS;
  }
  return (y_type)clamp_integer(total, BOUNDS);
#else
  if (KIND == AVERAGE || KIND == L2) total /= area;
  return clamp_float(KIND == L2 ? sqrtf(total) : total, BOUNDS);
#endif
}

KERNEL(THREADS)(OPERANDS) {
  const thread_group t = own_group();
  const pixel p = output_pixel(t.item);
  const extent rows = extent_at(p.row, ROWS), columns = extent_at(p.column, PIXELS);
  total_type totals[RUN];
  UNROLL for (int c = 0; c < RUN; c++) totals[c] = KIND == MAX ? LOWEST : 0;
  await_inputs();
  EACH_TERM(t, k) {
    const uint32_t row = k / TAPS_IN_ROW, column = k % TAPS_IN_ROW;
    // A tap outside reads the first pixel again, so that no load waits behind a branch.
    const bool is_inside = row < rows.count && column < columns.count;
    x_type x[RUN];
    READ(x, input_index(p, rows.first + row * is_inside, columns.first + column * is_inside), x);
    UNROLL for (int c = 0; c < RUN; c++) {
      if (KIND == MAX || is_inside)
        totals[c] = fold_of_two(totals[c], KIND == L2 ? x[c] * x[c] : x[c]);
    }
  }
  y_type y[RUN];
  UNROLL for (int c = 0; c < RUN; c++) y[c] = finish(fold(totals[c]), rows.count * columns.count);
  if (!t.member && !t.is_spare) WRITE(y, t.item * RUN, y);
}

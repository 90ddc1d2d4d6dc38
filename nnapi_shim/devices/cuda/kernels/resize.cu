// ResizeBilinear: along the width first, and then between the two rows.
#include "image.cuh"

// The input rows, or columns, that an output one lies between.
typedef struct {
  int32_t before, after;
  float weight;  // Of `after`.
} neighbours;

INLINE float blend(float before, float after, float weight) {
  return fmaf(after, weight, before * (1.0f - weight));
}

KERNEL(THREADS)(const neighbours* rows, const neighbours* columns, OPERANDS) {
  const uint32_t item = thread_index();
  const pixel p = output_pixel(item);
  const neighbours row = rows[p.row], column = columns[p.column];
  await_inputs();
  if (item >= COUNT) return;
  x_type corners[4][RUN];
  UNROLL for (int k = 0; k < 4; k++) {
    READ(x, input_index(p, k / 2 ? row.after : row.before, k % 2 ? column.after : column.before),
         corners[k]);
  }
  y_type y[RUN];
  UNROLL for (int c = 0; c < RUN; c++) {
    const float upper = blend(corners[0][c], corners[1][c], column.weight);
    const float real = blend(upper, blend(corners[2][c], corners[3][c], column.weight), row.weight);
    y[c] = IS_QUANTIZED ? round_away(real + ROUNDING_BIAS) - ROUNDING_BIAS : real;
  }
  WRITE(y, item * RUN, y);
}

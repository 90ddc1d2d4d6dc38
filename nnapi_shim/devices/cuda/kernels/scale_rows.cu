// Rows as float16, each with the power of two that it must be multiplied by.
#include "row_scale.cuh"
#include "thread_group.cuh"

GROUP_FOLD(group_largest, float, fmaxf(a, b))

typedef struct __align__(4 * WIDTH) {
  float at[WIDTH];
} floats;

typedef struct __align__(2 * WIDTH) {
  half_bits at[WIDTH];
} halves;

KERNEL(THREADS)(const floats* x, halves* y, float* scales) {
  const thread_group t = own_group();
  float largest = 0.0f;
  await_inputs();
  EACH_TERM(t, k) {
    const floats run = x[term_index(t, k)];
    UNROLL for (int e = 0; e < WIDTH; e++) largest = fmaxf(largest, fabsf(run.at[e]));
  }
  const float scale = scale_for_halves(group_largest(largest));
  if (t.is_spare) return;
  if (t.member == 0) scales[t.item] = scale;
  EACH_TERM(t, k) {
    const floats run = x[term_index(t, k)];
    halves narrow;
    UNROLL for (int e = 0; e < WIDTH; e++) narrow.at[e] =
        float_to_half(run.at[e] * inverse_of(scale));
    y[term_index(t, k)] = narrow;
  }
}

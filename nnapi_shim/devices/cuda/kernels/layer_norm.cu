// Norm. A row is read three times, the last two from the cache.
#include "access.cuh"
#include "thread_group.cuh"

GROUP_FOLD(group_sum, float, a + b)

#define DEVIATION(k) (ELEMENT(x, term_index(t, k)) - mean)

KERNEL(THREADS)(OPERANDS) {
  const thread_group t = own_group();
  float mean = 0.0f, squares = 0.0f;
  await_inputs();
  if (CENTERED) {
    EACH_TERM(t, k) mean += ELEMENT(x, term_index(t, k));
    mean = group_sum(mean) / LENGTH;
  }
  EACH_TERM(t, k) squares = fmaf(DEVIATION(k), DEVIATION(k), squares);
  const float scale = float_rsqrt(group_sum(squares) / LENGTH + EPSILON);
  if (t.is_spare) return;
  EACH_TERM(t, k) {
    PUT(y, term_index(t, k), fmaf(DEVIATION(k) * scale, ELEMENT(gain, k), ELEMENT(shift, k)));
  }
}

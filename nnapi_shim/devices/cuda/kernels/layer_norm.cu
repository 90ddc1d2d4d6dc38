// Norm, whose terms are runs of WIDTH elements. A row stays in registers, unless it is too long:
// then it is read three times, the last two from the cache.
#include "access.cuh"
#include "thread_group.cuh"

GROUP_FOLD(group_sum, float, a + b)

#define IS_KEPT (SHARE <= AT_ONCE)
#define OWN(array) array[IS_KEPT ? turn : 0]

KERNEL(THREADS)(OPERANDS) {
  const thread_group t = own_group();
  float xs[AT_ONCE][WIDTH], gains[AT_ONCE][WIDTH], shifts[AT_ONCE][WIDTH];
  const bool scales_early = HAS_CONSTANT_SCALING && SHARE <= 4;
#define READ_X() READ(x, term_index(t, k) * WIDTH, OWN(xs))
#define READ_SCALING() READ(gain, k* WIDTH, OWN(gains)), READ(shift, k* WIDTH, OWN(shifts))
  if (scales_early) EACH_TERM(t, k) READ_SCALING();
  await_inputs();
  if (IS_KEPT) EACH_TERM(t, k) READ_X();

  float mean = 0.0f, squares = 0.0f;
  if (CENTERED) {
    EACH_TERM(t, k) {
      if (!IS_KEPT) READ_X();
      UNROLLED (e, WIDTH) mean += OWN(xs)[e];
    }
    mean = group_sum(mean) / (LENGTH * (float)WIDTH);
  }
  EACH_TERM(t, k) {
    if (!IS_KEPT) READ_X();
    UNROLLED (e, WIDTH) squares = fmaf(OWN(xs)[e] - mean, OWN(xs)[e] - mean, squares);
  }
  const float scale = float_rsqrt(group_sum(squares) / (LENGTH * (float)WIDTH) + EPSILON);
  if (t.is_spare) return;
  EACH_TERM(t, k) {
    if (!IS_KEPT) READ_X();
    if (!scales_early) READ_SCALING();
    float ys[WIDTH];
    UNROLLED (e, WIDTH) ys[e] = fmaf((OWN(xs)[e] - mean) * scale, OWN(gains)[e], OWN(shifts)[e]);
    WRITE(y, term_index(t, k) * WIDTH, ys);
  }
}

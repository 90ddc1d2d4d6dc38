// Norm. A row is read three times, the last two from the cache.
#include "access.cuh"
#include "team.cuh"

TEAM_FOLD(team_sum, float, a + b)

#define DEVIATION(k) (ELEMENT(x, term_index(t, k)) - mean)

KERNEL(THREADS)(OPERANDS) {
  const team t = own_team();
  float mean = 0.0f, squares = 0.0f;
  await_inputs();
  if (CENTERED) {
    EACH_TERM(t, k) mean += ELEMENT(x, term_index(t, k));
    mean = team_sum(mean) / LENGTH;
  }
  EACH_TERM(t, k) squares = fmaf(DEVIATION(k), DEVIATION(k), squares);
  const float scale = float_rsqrt(team_sum(squares) / LENGTH + EPSILON);
  if (t.is_spare) return;
  EACH_TERM(t, k) {
    PUT(y, term_index(t, k), fmaf(DEVIATION(k) * scale, ELEMENT(gain, k), ELEMENT(shift, k)));
  }
}

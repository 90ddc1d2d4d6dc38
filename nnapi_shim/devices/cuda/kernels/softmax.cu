// Softmax. A row is read three times, the last two from the cache.
#include "access.cuh"
#include "thread_group.cuh"

GROUP_FOLD(group_max, float, fmaxf(a, b))
GROUP_FOLD(group_sum, float, a + b)

#define EXPONENT(k) ((ELEMENT(x, term_index(t, k)) - largest) * BETA)

KERNEL(THREADS)(OPERANDS) {
  const thread_group t = own_group();
  float largest = -LARGEST_FLOAT, sum = 0.0f;
  await_inputs();
  EACH_TERM(t, k) largest = fmaxf(largest, ELEMENT(x, term_index(t, k)));
  largest = group_max(largest);
  EACH_TERM(t, k) sum += expf(EXPONENT(k));
  sum = group_sum(sum);
  if (t.is_spare) return;
  const float log_sum = logf(sum), share = 1.0f / sum;
  EACH_TERM(t, k) {
    PUT(y, term_index(t, k), LOGARITHM ? EXPONENT(k) - log_sum : expf(EXPONENT(k)) * share);
  }
}

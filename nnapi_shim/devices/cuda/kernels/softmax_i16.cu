// Int16Softmax. numerics/quantized_softmax.py explains the arithmetic.
#include "thread_group.cuh"

GROUP_FOLD(group_max, int32_t, a > b ? a : b)
GROUP_FOLD(group_sum, int64_t, a + b)

KERNEL(THREADS)(const int16_t* x, const int16_t* powers, const int16_t* reciprocals, int16_t* y) {
  const thread_group t = own_group();
  int32_t largest = -32768;
  int64_t sum = 0;
  await_inputs();
  EACH_TERM(t, k) largest = group_max_of_two(largest, x[term_index(t, k)]);
  largest = group_max(largest);
  EACH_TERM(t, k) sum += powers[largest - x[term_index(t, k)]];
  sum = group_sum(sum);
  if (t.is_spare) return;
  const int exponent = 63 - __clzll(sum);
  const int64_t half = 1ll << (exponent - 1);
  const int64_t fraction = (((sum << 16) + half) >> exponent) - (1 << 16);
  const int64_t reciprocal = reciprocals[integer_minimum(fraction, 0xffff)];
  EACH_TERM(t, k) {
    const uint32_t i = term_index(t, k);
    y[i] = (int16_t)((powers[largest - x[i]] * reciprocal + half) >> exponent);
  }
}

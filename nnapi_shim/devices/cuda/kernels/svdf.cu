// Svdf. A group takes one unit of one row. Its terms are the MEMORY features of each of its
// filters.
#include "recurrent.cuh"
#include "thread_group.cuh"

#if IS_FIXED
typedef int16_t feature_type;
typedef uint32_t sum_type;
typedef int8_t output_type;
INLINE output_type finish(sum_type sum) {
  return rescaled_within(sum, {FINISH}, ZERO_POINT, -128, 127);
}
#else
typedef float feature_type, sum_type, output_type;
INLINE output_type finish(sum_type sum) { return activate(sum, FINISH); }
#endif

GROUP_FOLD(group_sum, sum_type, a + b)

KERNEL(THREADS)(const sum_type* newest, const feature_type* weights, const sum_type* bias,
                const feature_type* state, feature_type* next_state, output_type* y) {
  const thread_group t = own_group();
  const uint32_t unit = t.item % UNITS;
  sum_type sum = 0;
  await_inputs();
  EACH_TERM(t, k) {
    const uint32_t i = term_index(t, k), place = k % MEMORY;
    const feature_type feature =
        place == MEMORY - 1 ? (feature_type)newest[i / MEMORY] : state[i + KEEPS_OLDEST];
    sum += feature * weights[unit * LENGTH + k];
    if (t.is_spare) continue;
    if (KEEPS_OLDEST || place > 0) {
      next_state[i - !KEEPS_OLDEST] = feature;
    } else {
      next_state[i + MEMORY - 1] = 0;
    }
  }
  sum = group_sum(sum);
  if (!t.member && !t.is_spare) y[t.item] = finish(bias ? sum + bias[unit] : sum);
}

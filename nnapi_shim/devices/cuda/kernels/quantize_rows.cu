// Quantises each row of floats over its own range.
#include "row_quantization.cuh"
#include "thread_group.cuh"

GROUP_FOLD(group_max, float, fmaxf(a, b))

KERNEL(THREADS)(const float* x, int8_t* y, float* scales, int32_t* zero_points) {
  const thread_group t = own_group();
  float low = 0.0f, high = 0.0f;
  await_inputs();
  EACH_TERM(t, k) low = fminf(low, x[term_index(t, k)]), high = fmaxf(high, x[term_index(t, k)]);
  low = -group_max(-low), high = group_max(high);
  if (t.is_spare) return;
  const row_quantization q = choose_quantization(low, high, true);
  EACH_TERM(t, k) y[term_index(t, k)] = quantize(x[term_index(t, k)], q);
  if (t.member == 0) scales[t.item] = q.scale, zero_points[t.item] = q.zero_point;
}

// CumulativeSum. A member adds up its stretch, learns the sum of those before, and walks it again.
#include "access.cuh"
#include "thread_group.cuh"

#if IS_FLOAT
typedef float sum_type;
#else
typedef uint64_t sum_type;  // Wraps around.
#endif

GROUP_PREFIX(sum_before, sum_type)

INLINE uint32_t place(thread_group t, uint32_t k) {
  return term_index(t, REVERSE ? LENGTH - 1 - k : k);
}

KERNEL(THREADS)(OPERANDS) {
  const thread_group t = own_group();
  sum_type sum = 0;
  await_inputs();
  if (MEMBERS > 1) {
    EACH_TERM_IN_ORDER(t, k) sum += ELEMENT(x, place(t, k));
    sum = sum_before(t, sum);
  }
  if (t.is_spare) return;
  EACH_TERM_IN_ORDER(t, k) {
    const sum_type next = sum + ELEMENT(x, place(t, k));
    PUT(y, place(t, k), (y_type)(EXCLUSIVE ? sum : next));
    sum = next;
  }
}

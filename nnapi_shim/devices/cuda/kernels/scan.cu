// CumulativeSum. A member adds up its stretch, learns the sum of those before, and walks it again.
#include "access.cuh"
#include "team.cuh"

#if IS_FLOAT
typedef float sum_type;
#else
typedef uint64_t sum_type;  // Wraps around.
#endif

TEAM_PREFIX(sum_before, sum_type)

INLINE uint32_t place(team t, uint32_t k) { return term_index(t, REVERSE ? LENGTH - 1 - k : k); }

KERNEL(THREADS)(OPERANDS) {
  const team t = own_team();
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

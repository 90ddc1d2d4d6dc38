// ArgReduce and TopK: the indices of the KEPT best terms, best first. Each member offers its best
// term, and the one whose offer is taken looks for its next.
#include "access.cuh"
#include "thread_group.cuh"

#define NO_INDEX 0xffffffffu

typedef struct {
  int64_t key;
  uint32_t index;
} entry;

GROUP_FOLD(best_key, int64_t, a > b ? a : b)
GROUP_FOLD(first_index, uint32_t, a < b ? a : b)

// A better term has a higher key.
INLINE int64_t key_of(x_type x, uint32_t index) {
#if IS_FLOAT
  if (x != x) return LEADING_NAN_WINS && index == 0 ? 0x7fffffff : -0x7fffffff;
  const int32_t magnitude = __float_as_int(x) & 0x7fffffff;
  return (__float_as_int(x) < 0) == LARGEST ? -magnitude : magnitude;
#else
  return LARGEST ? x : ~x;
#endif
}

INLINE bool precedes(entry a, entry b) {
  return a.key > b.key || (a.key == b.key && a.index < b.index);
}

// The best of this member's terms, or of those that follow `taken`.
INLINE entry offer(thread_group t, const entry* taken, OPERANDS) {
  entry best = {-0x7fffffffffffffffll - 1, NO_INDEX};
  EACH_TERM(t, k) {
    const entry term = {key_of(ELEMENT(x, term_index(t, k)), k), k};
    if (precedes(term, best) && (!taken || precedes(*taken, term))) best = term;
  }
  return best;
}

KERNEL(THREADS)(OPERANDS) {
  const thread_group t = own_group();
  await_inputs();
  entry own = offer(t, 0, OPERAND_NAMES);
  for (uint32_t place = 0; place < KEPT; place++) {
    const int64_t key = best_key(own.key);
    if (first_index(own.key == key ? own.index : NO_INDEX) != own.index) continue;
    if (!t.is_spare) PUT(y, t.item * KEPT + place, own.index);
    if (place + 1 < KEPT) own = offer(t, &own, OPERAND_NAMES);
  }
}

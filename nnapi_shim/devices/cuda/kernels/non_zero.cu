// NonZero, by one group. True elements fill the rows from the first on, and false ones clear them
// from the last back, so that each row is written once.
#include "thread_group.cuh"

GROUP_PREFIX(count_before, uint32_t)

KERNEL(THREADS)(const uint8_t* x, int64_t* coordinates, int32_t* extent) {
  const thread_group t = own_group();
  const uint32_t shape[] = {SHAPE};
  uint32_t count = 0;
  await_inputs();
  EACH_TERM_IN_ORDER(t, k) count += x[k] != 0;
  count = count_before(t, count);
  if (t.is_spare) return;
  EACH_TERM_IN_ORDER(t, k) {
    const uint32_t row = x[k] ? count++ : LENGTH - 1 - (k - count);
    uint32_t rest = x[k] ? k : 0;
    UNROLL for (int axis = RANK - 1; axis >= 0; axis--) {
      coordinates[row * RANK + axis] = rest % shape[axis];
      rest /= shape[axis];
    }
  }
  if (t.member == MEMBERS - 1) extent[0] = count, extent[1] = RANK;
}

// Scatter, in place. A thread owns one column of the rows whose number leaves the same rest by
// OWNERS. So the updates of an element come from one thread, in their order.
#include "common.cuh"

KERNEL(THREADS)(const int64_t* positions, const ITEM* updates, ITEM* y) {
  const uint32_t owner = thread_index() / INNER, column = thread_index() % INNER;
  await_inputs();
  if (owner >= OWNERS) return;
  for (uint32_t k = 0; k < UPDATES; k++) {
    const uint32_t row = (uint32_t)positions[k], i = row * INNER + column;
    if (row < ROWS && row % OWNERS == owner) y[i] = UPDATED(y[i], updates[k * INNER + column]);
  }
}

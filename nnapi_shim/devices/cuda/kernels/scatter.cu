// Scatter, in place.
#include "common.cuh"

KERNEL(THREADS)(const int64_t* positions, const ITEM* updates, const uint32_t* last, ITEM* y) {
  const uint32_t line = thread_index() / INNER, column = thread_index() % INNER;
  await_inputs();
  if (line >= LINES) return;
#if KNOWS_LAST  // A line of threads takes one update, unless a later one replaces it.
  const uint32_t row = (uint32_t)positions[line];
  if (row < ROWS && last[row] == line) y[row * INNER + column] = updates[thread_index()];
#else  // It takes all the updates of the rows whose number leaves its own by LINES, in their order.
  for (uint32_t k = 0; k < UPDATES; k++) {
    const uint32_t row = (uint32_t)positions[k], i = row * INNER + column;
    if (row < ROWS && row % LINES == line) y[i] = UPDATED(y[i], updates[k * INNER + column]);
  }
#endif
}

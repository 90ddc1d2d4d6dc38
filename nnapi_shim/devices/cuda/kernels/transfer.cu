// Moves several tensors between pinned memory and the GPU's, a vector to a thread. PARAMETERS has a
// source and a target for each, and MOVES a MOVE that gives it `count` threads from `first`.
#include "common.cuh"

#define MOVE(source, target, first, count) \
  if (i - first < count) target[i - first] = source[i - first];

KERNEL(THREADS)(PARAMETERS) {
  const uint32_t i = thread_index();
  await_inputs();
  MOVES
}

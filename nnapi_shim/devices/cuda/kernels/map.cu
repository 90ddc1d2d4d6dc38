// Computes chains of element-wise producers, an item to a thread.
#include "map.cuh"

KERNEL(THREADS)(OPERANDS) {
  await_inputs();
  compute_item(OPERAND_NAMES, thread_index());
}

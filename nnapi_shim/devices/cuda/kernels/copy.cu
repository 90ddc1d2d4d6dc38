// Copies COUNT items of the type ITEM.
#include "common.cuh"

KERNEL(THREADS)(const ITEM* source, ITEM* target) {
  const uint32_t i = thread_index();
  await_inputs();
  if (i < COUNT) target[i] = source[i];
}

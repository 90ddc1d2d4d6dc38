// Computes independent chains of element-wise producers. PARTS has a PART for each, which gives it
// `count` threads from `first`. Each takes one `run` of elements, and stores it at `place`.
#include "access.cuh"

#define PART(x, y, first, count, width, place)     \
  if (run = thread_index() - first; run < count) { \
    x##_type values[width];                        \
    READ(x, run* width, values);                   \
    WRITE(y, place, values);                       \
  }

KERNEL(THREADS)(OPERANDS) {
  uint32_t run;
  await_inputs();
  PARTS
}

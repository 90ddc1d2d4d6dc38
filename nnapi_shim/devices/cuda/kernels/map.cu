// Computes a chain of element-wise producers, in COUNT runs of WIDTH elements.
#include "access.cuh"

KERNEL(THREADS)(OPERANDS) {
  const uint32_t run = thread_index();
  await_inputs();
  if (run >= COUNT) return;
  x_type values[WIDTH];
  READ(x, run * WIDTH, values);
  WRITE(y, run * WIDTH, values);
}

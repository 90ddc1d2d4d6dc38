// For each of the ROWS that a scatter changes, the number of its last update. It is one block.
#include "common.cuh"

KERNEL(THREADS)(const int64_t* positions, uint32_t* last) {
  await_inputs();
  for (uint32_t k = threadIdx.x; k < UPDATES; k += THREADS) {
    if (const uint32_t row = (uint32_t)positions[k]; row < ROWS) last[row] = 0;
  }
  __syncthreads();
  for (uint32_t k = threadIdx.x; k < UPDATES; k += THREADS) {
    if (const uint32_t row = (uint32_t)positions[k]; row < ROWS) atomicMax(&last[row], k);
  }
}

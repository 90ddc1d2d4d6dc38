// Search: bisects KEYS keys for each of COUNT wanted ones.
#include "common.cuh"

KERNEL(THREADS)(const int32_t* wanted, const int32_t* keys, int32_t* indices, uint8_t* found) {
  const uint32_t i = thread_index();
  await_inputs();
  if (i >= COUNT) return;
  int32_t low = 0;
  for (int32_t high = KEYS; low < high;) {
    const int32_t middle = (low + high) / 2;
    if (keys[middle] < wanted[i]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  found[i] = low < KEYS && keys[low] == wanted[i];
  indices[i] = found[i] ? low : -1;
}

// Fourier, with a block for each line: radix 2, decimating in time. `roots` holds
// exp(-2 pi i k / LENGTH), and `points` has room for every line.
#include "common.cuh"

INLINE uint32_t reversed(uint32_t k) {
  uint32_t result = 0;
  for (uint32_t bit = 1; bit < LENGTH; bit *= 2, k /= 2) result = result * 2 + k % 2;
  return result;
}

KERNEL(THREADS)(const float* x, const float2* roots, float2* points, float* y) {
  const uint32_t line = blockIdx.x;
  points += (uint64_t)line * LENGTH;
  await_inputs();
  for (uint32_t k = threadIdx.x; k < LENGTH; k += THREADS) {
    const float imaginary = PARTS == 2 ? x[(LENGTH + k) * LINES + line] : 0.0f;
    points[reversed(k)] = make_float2(x[k * LINES + line], imaginary);
  }
  __syncthreads();
  for (uint32_t half = 1; half < LENGTH; half *= 2) {
    for (uint32_t pair = threadIdx.x; pair < LENGTH / 2; pair += THREADS) {
      const uint32_t k = pair & (half - 1), first = 2 * pair - k;
      const float2 a = points[first], b = points[first + half], w = roots[k * (LENGTH / 2 / half)];
      const float2 turned = make_float2(b.x * w.x - b.y * w.y, b.x * w.y + b.y * w.x);
      points[first] = make_float2(a.x + turned.x, a.y + turned.y);
      points[first + half] = make_float2(a.x - turned.x, a.y - turned.y);
    }
    __syncthreads();
  }
  for (uint32_t k = threadIdx.x; k < KEPT; k += THREADS) {
    y[k * LINES + line] = points[k].x;
    y[(KEPT + k) * LINES + line] = points[k].y;
  }
}

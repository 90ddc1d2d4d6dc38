// Any convolution or product, with a thread for each result: for those that suit no other kernel.
#include "filter.cuh"

// The input that meets an output at a tap, or a number past any image's end if there is none.
INLINE uint32_t source(uint32_t output, uint32_t tap, uint32_t stride, uint32_t dilation,
                       uint32_t before) {
  if (!TRANSPOSED) return output * stride + tap * dilation - before;
  const int32_t spread = output + before - tap;
  return spread >= 0 && spread % stride == 0 ? spread / stride : ~0u;
}

KERNEL(THREADS)(const sum_type* biases, const float* scales, OPERANDS) {
  await_inputs();
  if (thread_index() >= COUNT) return;
  const uint32_t channel = thread_index() % OUTPUTS;
  const pixel at = pixel_of(thread_index() / OUTPUTS);
  const uint32_t first_input = channel / (OUTPUTS / GROUPS) * INPUTS;
  const uint32_t filter = at.image * B_IMAGE_STRIDE + channel * B_COLUMN_STRIDE;
  sum_type sum = 0;
  for (uint32_t row = 0; row < Y_TAPS; row++) {
    const uint32_t y = source(at.y, row, Y_STRIDE, Y_DILATION, Y_BEFORE);
    for (uint32_t column = 0; column < X_TAPS && y < HEIGHT; column++) {
      const uint32_t x = source(at.x, column, X_STRIDE, X_DILATION, X_BEFORE);
      if (x >= WIDTH) continue;
      const uint32_t inputs = ((at.image * HEIGHT + y) * WIDTH + x) * CHANNELS + first_input;
      const uint32_t depth = (row * X_TAPS + column) * INPUTS;
      for (uint32_t k = 0; k < INPUTS; k++) {
        const sum_type weight = ELEMENT(b, filter + (depth + k) * B_DEPTH_STRIDE) - B_ZERO;
        sum = add_product(sum, ELEMENT(a, inputs + k) - A_ZERO, weight);
      }
    }
  }
  PUT(y, thread_index(), finish(sum, biases[channel], REQUANTIZED ? scales[channel] : 1));
}

// A depthwise convolution. A thread holds the filters of RUN channels in registers, and computes a
// patch of PATCH_HEIGHT x PATCH_WIDTH pixels, for which it reads each input once.
//
// A patch is one pixel long on an axis with dilation.
#include "filter.cuh"

#define PATCHES_DOWN ((OUT_HEIGHT + PATCH_HEIGHT - 1) / PATCH_HEIGHT)
#define PATCHES_ACROSS ((OUT_WIDTH + PATCH_WIDTH - 1) / PATCH_WIDTH)

KERNEL(THREADS)(const sum_type* biases, const float* scales, OPERANDS) {
  const uint32_t channel = thread_index() % (OUTPUTS / RUN) * RUN;
  const uint32_t patch = thread_index() / (OUTPUTS / RUN);
  const uint32_t first_x = patch % PATCHES_ACROSS * PATCH_WIDTH;
  const uint32_t first_y = patch / PATCHES_ACROSS % PATCHES_DOWN * PATCH_HEIGHT;
  const uint32_t image = patch / PATCHES_ACROSS / PATCHES_DOWN;

  if (!CONSTANT_FILTER) await_inputs();
  sum_type weights[Y_TAPS * X_TAPS][RUN], bias[RUN];
  float scale[RUN];
  UNROLLED (tap, Y_TAPS * X_TAPS) {
    b_type stored[RUN];
    READ(b, tap * OUTPUTS + channel, stored);
    UNROLLED (e, RUN) weights[tap][e] = stored[e] - B_ZERO;
  }
  UNROLLED (e, RUN) bias[e] = biases[channel + e], scale[e] = REQUANTIZED ? scales[channel + e] : 1;
  if (CONSTANT_FILTER) await_inputs();
  if (thread_index() >= COUNT) return;

  sum_type sums[PATCH_HEIGHT][PATCH_WIDTH][RUN] = {0};
  UNROLLED (down, (PATCH_HEIGHT - 1) * Y_STRIDE + Y_TAPS) {
    UNROLLED (across, (PATCH_WIDTH - 1) * X_STRIDE + X_TAPS) {
      const uint32_t y = first_y * Y_STRIDE + down * Y_DILATION - Y_BEFORE;
      const uint32_t x = first_x * X_STRIDE + across * X_DILATION - X_BEFORE;
      // Every load is made, without a branch, so that all are in flight together.
      const bool inside = y < HEIGHT && x < WIDTH;
      const uint32_t place = inside ? (image * HEIGHT + y) * WIDTH + x : 0;
      a_type stored[RUN];
      READ(a, place * CHANNELS + channel / (OUTPUTS / CHANNELS), stored);
      sum_type inputs[RUN];
      // Padding is skipped in floats. In integers that would become a branch, so it counts as 0.
      UNROLLED (e, RUN) inputs[e] = FLOATS || inside ? stored[e] - A_ZERO : 0;
      if (FLOATS && !inside) continue;
      UNROLLED (i, PATCH_HEIGHT)
        UNROLLED (j, PATCH_WIDTH) {
          const int row = down - i * Y_STRIDE, column = across - j * X_STRIDE;
          if (row < 0 || row >= Y_TAPS || column < 0 || column >= X_TAPS) continue;
          UNROLLED (e, RUN) {
            sums[i][j][e] =
                add_product(sums[i][j][e], inputs[e], weights[row * X_TAPS + column][e]);
          }
        }
    }
  }

  UNROLLED (i, PATCH_HEIGHT)
    UNROLLED (j, PATCH_WIDTH) {
      if (first_y + i >= OUT_HEIGHT || first_x + j >= OUT_WIDTH) continue;
      y_type results[RUN];
      UNROLLED (e, RUN) results[e] = finish(sums[i][j][e], bias[e], scale[e]);
      WRITE(y, ((image * OUT_HEIGHT + first_y + i) * OUT_WIDTH + first_x + j) * OUTPUTS + channel,
            results);
    }
}

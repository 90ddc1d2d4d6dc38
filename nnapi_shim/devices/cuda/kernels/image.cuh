// What pooling and resizing share. An item is RUN channels of one pixel of the output.
#pragma once

#include "access.cuh"

typedef struct {
  uint32_t image, row, column, channel;
} pixel;

INLINE pixel output_pixel(uint32_t item) {
  const uint32_t number = item / (CHANNELS / RUN), row = number / OUTPUT_WIDTH;
  return {row / OUTPUT_HEIGHT, row % OUTPUT_HEIGHT, number % OUTPUT_WIDTH,
          item % (CHANNELS / RUN) * RUN};
}

// The same channels of the same image, at a place of the input.
INLINE uint32_t input_index(pixel p, uint32_t row, uint32_t column) {
  return ((p.image * HEIGHT + row) * WIDTH + column) * CHANNELS + p.channel;
}

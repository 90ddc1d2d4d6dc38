// Parameters of pooling and resizing, on NHWC images. Read by cffi.
#ifndef NK_IMAGE_PARAMS_H
#define NK_IMAGE_PARAMS_H

#include <stdint.h>

typedef struct {
  int64_t height, width, channels;
  int64_t output_height, output_width;
  // Added to an int8 result while it is rounded half away from zero. With 128 it rounds as uint8.
  int32_t rounding_bias;
} nk_image_sizes;

typedef struct {
  int64_t size, stride;
  int64_t before;  // Padding. Every window overlaps the image.
} nk_pool_window;

// {average,max,l2}_pool_f32 and {average,max}_pool_i8: (input) -> output.
// Rows run over the batch and the output's height.
typedef struct {
  nk_image_sizes image;
  nk_pool_window rows, columns;
  float low, high;  // Stored values, for int8.
} nk_pool_params;

// The input rows, or columns, that an output one lies between.
typedef struct {
  int32_t before, after;
  float weight;  // Of `after`.
} nk_neighbours;

// resize_bilinear_{f32,i8}: (input, row neighbours, column neighbours, scratch) -> output.
// Rows run over the batch and the output's height. Channels are output columns.
typedef struct {
  nk_image_sizes image;
  int64_t block_width;  // Output columns that are worked on at a time.
  // The scratch is two lines of this many floats: a block of pixels and at least 16 more.
  int64_t line_size;
} nk_resize_params;

#endif

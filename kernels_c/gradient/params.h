// Parameters of the kernels that only a backward pass needs. All are float32. Read by cffi.
#ifndef NK_GRADIENT_PARAMS_H
#define NK_GRADIENT_PARAMS_H

#include <stdint.h>

// How a window slides along one axis, from `inputs` pixels to `outputs`.
typedef struct {
  int64_t inputs, outputs;
  int64_t size, stride, dilation, before;
} nk_sliding;

// x is [images, rows.inputs, columns.inputs, channels], and dy has a pixel for each window.
typedef struct {
  nk_sliding rows, columns;
  int64_t images, channels;
} nk_windows;

// A filter's gradient is a sum over all pixels of dy. Those are cut into `parts` ranges, each with
// a result of its own, so that threads can share a small filter and still give the same bytes.
//
// filter_gradient(x, dy) -> [parts, groups, outputs, taps, channels / groups]. Rows run over the
// first two axes and then over the outputs in whole tiles, and channels over the last two.
//
// depthwise_filter_gradient(x, dy) -> [parts, taps, channels]. Rows are the parts.
typedef struct {
  nk_windows windows;
  int64_t parts;
  int64_t groups, outputs;  // Of a group. Not for the depthwise kernel.
} nk_filter_gradient_params;

// max_pool_gradient(x, y, dy) -> dx takes an nk_windows. Rows are images.

#endif

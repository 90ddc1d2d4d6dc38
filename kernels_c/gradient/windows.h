// Which taps of which windows lie inside the image, and fetching ahead of a walk over them.
#ifndef NK_GRADIENT_WINDOWS_H
#define NK_GRADIENT_WINDOWS_H

#include "kernels_c/gradient/params.h"
#include "kernels_c/simd/lanes.h"

typedef struct {
  int64_t begin, end;
} span;

// The input that an output's tap reads.
NK_INLINE int64_t input_of(nk_sliding s, int64_t output, int64_t tap) {
  return output * s.stride + tap * s.dilation - s.before;
}

// The taps of an output's window that are inside the image.
NK_INLINE span taps_inside(nk_sliding s, int64_t output) {
  span taps = {0, s.size};
  while (taps.begin < taps.end && input_of(s, output, taps.begin) < 0) taps.begin++;
  while (taps.begin < taps.end && input_of(s, output, taps.end - 1) >= s.inputs) taps.end--;
  return taps;
}

// Those of some outputs for which a tap is inside the image.
NK_INLINE span outputs_inside(nk_sliding s, int64_t tap, span some) {
  while (some.begin < some.end && input_of(s, some.begin, tap) < 0) some.begin++;
  while (some.begin < some.end && input_of(s, some.end - 1, tap) >= s.inputs) some.end--;
  return some;
}

// The kernels read a few channels of many pixels at a time, which no hardware prefetcher follows.
// So while they work on some pixels, they sweep through the memory of the next.
typedef struct {
  uintptr_t at, step;
} sweep;

// Over the share of a tensor that some of dy's pixels have, moved on by `lead` floats, in so many
// steps. It may run past the tensor's end, which a prefetch does not mind.
NK_INLINE sweep sweep_over(const float* tensor, double floats_per_pixel, span pixels, int64_t lead,
                           int64_t steps) {
  const double size = floats_per_pixel * sizeof(float);
  const uintptr_t start = (uintptr_t)(size * pixels.begin) + lead * sizeof(float);
  return (sweep){(uintptr_t)tensor + start,
                 (uintptr_t)(size * (pixels.end - pixels.begin) / steps) + 1};
}

// The sweep through x keeps ahead of the windows' last row.
NK_INLINE sweep sweep_over_x(const nk_windows* w, const float* x, span pixels, int64_t steps) {
  const int64_t row = w->columns.inputs * w->channels;
  const double each = (double)(w->rows.inputs * row) / (w->rows.outputs * w->columns.outputs);
  return sweep_over(x, each, pixels, nk_max(input_of(w->rows, 0, w->rows.size - 1), 0) * row,
                    steps);
}

NK_INLINE void sweep_on(sweep* s) { __builtin_prefetch((const void*)(s->at += s->step), 0, 2); }

#endif

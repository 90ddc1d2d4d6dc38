// The panel loop of a recurrent layer's GEMV.
//
// A time step has few rows, often one, so it is bound by memory. The weights are read once and in
// order, a panel at a time, and all rows use a panel while it is in the first-level cache.
#ifndef NK_RECURRENT_PANELS_H
#define NK_RECURRENT_PANELS_H

#include "kernels_c/recurrent/activation.h"

enum { PANEL_VECTORS = 4, PANEL = PANEL_VECTORS * NK_LANES };

typedef struct {
  int64_t index;  // Among all the packed panels.
  int64_t gate;
  int64_t channel;  // Of its first unit, within a row of [gates][units].
  int units;        // Not counting padding.
} nk_panel;

NK_INLINE int64_t nk_panel_count(const nk_gates_shape* shape, nk_range range) {
  return shape->gates * nk_ceil_div(range.channel_end - range.channel_begin, PANEL);
}

// The panels of all gates for the same units lie together.
NK_INLINE nk_panel nk_panel_at(const nk_gates_shape* shape, nk_range range, int64_t position,
                               bool descending) {
  if (descending) position = nk_panel_count(shape, range) - 1 - position;
  const int64_t index = range.channel_begin / PANEL * shape->gates + position;
  const int64_t gate = index % shape->gates, unit = index / shape->gates * PANEL;
  return (nk_panel){index, gate, gate * shape->units + unit,
                    (int)nk_min(shape->units - unit, PANEL)};
}

// Stores a row's sums for a panel, with bias, addend, activation and clip.
static inline void nk_finish_floats(const nk_gates_params* p, void* const* args, int64_t row,
                                    nk_panel panel, const vf* sums) {
  const float *bias = args[2], *addend = args[3];
  float* output = (float*)args[4] + row * p->output_stride;
  NK_EACH_VECTOR(panel.channel, panel.channel + panel.units, {
    vf y = *sums++;
    if (bias) y += vf_read(bias + i, n);
    if (addend) y += vf_read(addend + row * p->addend_stride + i, n);
    vf_write(output + i, vf_clip(vf_activate(y, p->activation), p->clip), n);
  });
}

#endif

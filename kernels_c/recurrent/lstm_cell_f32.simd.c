#include <math.h>

#include "kernels_c/recurrent/activation.h"

#define VARIANCE_EPSILON 1e-8f

NK_INLINE int lanes_before(int64_t end, int64_t unit) { return (int)nk_min(end - unit, NK_LANES); }

static void normalize(float* x, const float* weights, const float* bias, int64_t units) {
  vf sums = {0}, squares = {0};
  for (int64_t u = 0; u < units; u += NK_LANES) sums += vf_load_n(x + u, lanes_before(units, u));
  const float mean = vf_sum(sums) / (float)units;
  for (int64_t u = 0; u < units; u += NK_LANES) {
    const int n = lanes_before(units, u);
    vf_store_n(x + u, vf_load_n(x + u, n) - mean, n);
  }
  for (int64_t u = 0; u < units; u += NK_LANES) {
    const vf deviation = vf_load_n(x + u, lanes_before(units, u));
    squares = vf_fma(deviation, deviation, squares);
  }
  const float scale = 1.0f / sqrtf(vf_sum(squares) / (float)units + VARIANCE_EPSILON);
  for (int64_t u = 0; u < units; u += NK_LANES) {
    const int n = lanes_before(units, u);
    const vf normal = vf_load_n(x + u, n) * scale;
    vf_store_n(x + u, vf_fma(normal, vf_load_n(weights + u, n), vf_load_n(bias + u, n)), n);
  }
}

// Lets a gate see the cell state and normalises it, as far as the layer does either.
static void complete_gate(const nk_lstm_cell_params* p, void* const* args, nk_range range,
                          float* gates, nk_gate gate, const float* state) {
  const float *peepholes = args[4], *norm_weights = args[5], *norm_biases = args[6];
  const int64_t first = gate * p->units;
  float* x = gates + first;
  if (peepholes && gate != NK_GATE_CELL) {
    const float* weights = peepholes + first - p->units;
    for (int64_t u = range.channel_begin; u < range.channel_end; u += NK_LANES) {
      const int n = lanes_before(range.channel_end, u);
      const vf seen = vf_load_n(state + u, n);
      vf_store_n(x + u, vf_fma(vf_load_n(weights + u, n), seen, vf_load_n(x + u, n)), n);
    }
  }
  if (norm_weights) normalize(x, norm_weights + first, norm_biases + first, p->units);
}

NK_TILED_KERNEL(lstm_cell_f32, nk_lstm_cell_params, 1, NK_LANES) {
  const int64_t units = p->units;
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    float* gates = (float*)args[0] + row * p->gates * units;
    const float* state = (const float*)args[1] + row * units;
    float* next_state = (float*)args[2] + row * units;
    float* hidden = (float*)args[3] + row * p->hidden_stride;

    for (nk_gate gate = 0; gate < p->gates; gate++) {
      if (gate != NK_GATE_OUTPUT) complete_gate(p, args, range, gates, gate, state);
    }
    for (int64_t u = range.channel_begin; u < range.channel_end; u += NK_LANES) {
      const int n = lanes_before(range.channel_end, u);
      const vf offered = vf_activate(vf_load_n(gates + NK_GATE_CELL * units + u, n), p->activation);
      const vf kept = vf_logistic(vf_load_n(gates + NK_GATE_FORGET * units + u, n));
      const vf admitted = p->gates > NK_GATE_INPUT
                              ? vf_logistic(vf_load_n(gates + NK_GATE_INPUT * units + u, n))
                              : 1.0f - kept;
      const vf cell = vf_fma(kept, vf_load_n(state + u, n), admitted * offered);
      vf_store_n(next_state + u, vf_clip(cell, p->clip), n);
    }

    complete_gate(p, args, range, gates, NK_GATE_OUTPUT, next_state);
    for (int64_t u = range.channel_begin; u < range.channel_end; u += NK_LANES) {
      const int n = lanes_before(range.channel_end, u);
      const vf shown = vf_logistic(vf_load_n(gates + NK_GATE_OUTPUT * units + u, n));
      vf_store_n(hidden + u, shown * vf_activate(vf_load_n(next_state + u, n), p->activation), n);
    }
  }
  return NK_STATUS_OK;
}

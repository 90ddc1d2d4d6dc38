#include <math.h>

#include "kernels_c/recurrent/activation.h"

#define VARIANCE_EPSILON 1e-8f

static void normalize(float* x, const float* weights, const float* bias, int64_t units) {
  vf sums = {0}, squares = {0};
  NK_EACH_VECTOR(0, units, sums += vf_read(x + i, n));
  const float mean = vf_sum(sums) / (float)units;
  NK_EACH_VECTOR(0, units, {
    const vf deviation = vf_first(vf_read(x + i, n) - mean, n, 0.0f);
    squares = vf_fma(deviation, deviation, squares);
  });
  const float scale = 1.0f / sqrtf(vf_sum(squares) / (float)units + VARIANCE_EPSILON);
  NK_EACH_VECTOR(0, units, {
    const vf normal = (vf_read(x + i, n) - mean) * scale;
    vf_write(x + i, vf_fma(normal, vf_read(weights + i, n), vf_read(bias + i, n)), n);
  });
}

// Applies a gate's peephole and layer normalisation, where the layer has them.
static void complete_gate(const nk_lstm_cell_params* p, void* const* args, nk_range range,
                          float* gates, nk_gate gate, const float* state) {
  const float *peepholes = args[4], *norm_weights = args[5], *norm_biases = args[6];
  const int64_t first = gate * p->units;
  float* x = gates + first;
  if (peepholes && gate != NK_GATE_CELL) {
    const float* weights = peepholes + first - p->units;
    NK_EACH_VECTOR(range.channel_begin, range.channel_end, {
      const vf seen = vf_read(state + i, n);
      vf_write(x + i, vf_fma(vf_read(weights + i, n), seen, vf_read(x + i, n)), n);
    });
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
    NK_EACH_VECTOR(range.channel_begin, range.channel_end, {
      const vf offered = vf_activate(vf_read(gates + NK_GATE_CELL * units + i, n), p->activation);
      const vf kept = vf_logistic(vf_read(gates + NK_GATE_FORGET * units + i, n));
      const vf admitted = p->gates > NK_GATE_INPUT
                              ? vf_logistic(vf_read(gates + NK_GATE_INPUT * units + i, n))
                              : 1.0f - kept;
      const vf cell = vf_fma(kept, vf_read(state + i, n), admitted * offered);
      vf_write(next_state + i, vf_clip(cell, p->clip), n);
    });

    complete_gate(p, args, range, gates, NK_GATE_OUTPUT, next_state);
    NK_EACH_VECTOR(range.channel_begin, range.channel_end, {
      const vf shown = vf_logistic(vf_read(gates + NK_GATE_OUTPUT * units + i, n));
      vf_write(hidden + i, shown * vf_activate(vf_read(next_state + i, n), p->activation), n);
    });
  }
  return NK_STATUS_OK;
}

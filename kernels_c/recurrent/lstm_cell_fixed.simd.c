// Gates hold int16 values: Q3.12 before their activation and Q0.15 after it.
#include "kernels_c/recurrent/fixed_point.h"

enum { ONE = INT16_MAX, EXTRA_BITS = 10 };

// The rescale by 1 / sqrt(x), by Newton's method in Q3.28.
static nk_rescale inverse_root(int32_t x) {
  if (x <= 1) return (nk_rescale){.multiplier = INT32_MAX};
  int32_t right = 11;
  for (; x >= 1 << 29; x /= 4) right++;
  for (; x < 1 << 27; x *= 4) right--;
  const int32_t half = nk_round_shift(x >> 1, 1, false), root_of_half = 1518500250;
  int32_t root = 1 << 28;
  for (int i = 0; i < 5; i++) {
    const int64_t cube = (int64_t)nk_high_product(nk_high_product(root, root), root) << 6;
    const int32_t correction = nk_high_product(half, (int32_t)nk_min(cube, INT32_MAX));
    root = (nk_high_product(3 << 27, root) - correction) * 8;
  }
  root = nk_high_product(root, root_of_half);
  if (right < 0) return (nk_rescale){.multiplier = root << -right};
  return (nk_rescale){.multiplier = root, .right = right};
}

static void normalize(int32_t* x, const int16_t* weights, const int32_t* bias, int64_t units,
                      nk_rescale to_gate, int32_t variance_floor) {
  int64_t sum = 0, squares = 0;
  for (int64_t u = 0; u < units; u++) {
    sum += x[u];
    squares += x[u] * x[u];
  }
  const int64_t unit = 1 << EXTRA_BITS, mean = sum * unit / units;
  const int64_t variance = (squares * (unit * unit / units) - mean * mean) / (unit * unit);
  const nk_rescale to_normal = inverse_root(variance > 0 ? (int32_t)variance : variance_floor);
  for (int64_t u = 0; u < units; u++) {
    const int32_t normal = nk_rescaled((uint32_t)(x[u] * (int32_t)unit - (int32_t)mean), to_normal);
    const uint32_t weighted = (uint32_t)normal * (uint32_t)weights[u] + (uint32_t)bias[u];
    const int32_t coarse = nk_round_shift((int32_t)weighted, EXTRA_BITS, false);
    x[u] = nk_saturate_i16(nk_rescaled((uint32_t)coarse, to_gate));
  }
}

// Applies a gate's peephole and layer normalisation, where the layer has them.
static void complete_gate(const nk_lstm_cell_params* p, void* const* args, nk_range range,
                          int32_t* gates, nk_gate gate, const int16_t* state) {
  const int16_t *peepholes = args[4], *norm_weights = args[5];
  const int32_t* norm_biases = args[6];
  const int64_t first = gate * p->units;
  int32_t* x = gates + first;
  if (peepholes && gate != NK_GATE_CELL) {
    const int16_t* weights = peepholes + first - p->units;
    const nk_rescale to_gate = p->peepholes[gate - 1];
    for (int64_t u = range.channel_begin; u < range.channel_end; u++) {
      x[u] = nk_rescaled_within((uint32_t)(weights[u] * state[u]), to_gate, x[u], INT16_MIN, ONE);
    }
  }
  if (norm_weights) {
    normalize(x, norm_weights + first, norm_biases + first, p->units, p->norms[gate],
              p->variance_floors[gate]);
  }
}

NK_INLINE int32_t look_up(const void* table, int32_t x) {
  return ((const int16_t*)table)[x - INT16_MIN];
}

// Look-ups and arithmetic are separate loops, because only the arithmetic vectorises.
static void update_state(const nk_lstm_cell_params* p, void* const* args, const int32_t* gates,
                         const int16_t* state, int16_t* next_state, int count) {
  const void *logistic = args[7], *tanh = args[8];
  const int64_t units = p->units;
  int32_t kept[NK_CHUNK], added[NK_CHUNK];
  for (int u = 0; u < count; u++) {
    const int32_t keep = look_up(logistic, gates[NK_GATE_FORGET * units + u]);
    const int32_t admit =
        p->gates > NK_GATE_INPUT ? look_up(logistic, gates[NK_GATE_INPUT * units + u]) : ONE - keep;
    kept[u] = keep * state[u];
    added[u] = admit * look_up(tanh, gates[NK_GATE_CELL * units + u]);
  }
  for (int u = 0; u < count; u++) {
    const int32_t sum =
        nk_rescaled((uint32_t)kept[u], p->kept) + nk_rescaled((uint32_t)added[u], p->added);
    next_state[u] = (int16_t)nk_bound(sum, p->bounds[0], p->bounds[1]);
  }
}

static void show_state(const nk_lstm_cell_params* p, void* const* args, const int32_t* gates,
                       const int16_t* state, int8_t* hidden, int count) {
  const void *logistic = args[7], *tanh = args[9];
  uint32_t shown[NK_CHUNK];
  for (int u = 0; u < count; u++) {
    const int32_t squashed = look_up(tanh, nk_saturate_i16(state[u] * (1 << p->tanh_shift)));
    shown[u] = (uint32_t)(look_up(logistic, gates[NK_GATE_OUTPUT * p->units + u]) * squashed);
  }
  nk_rescale_to_i8(hidden, shown, count, p->hidden, p->hidden_zero_point);
}

NK_KERNEL(lstm_cell_fixed, nk_lstm_cell_params) {
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    int32_t* gates = (int32_t*)args[0] + row * p->gates * p->units;
    const int16_t* state = (const int16_t*)args[1] + row * p->units;
    int16_t* next_state = (int16_t*)args[2] + row * p->units;
    int8_t* hidden = (int8_t*)args[3] + row * p->hidden_stride;

    for (nk_gate gate = 0; gate < p->gates; gate++) {
      if (gate != NK_GATE_OUTPUT) complete_gate(p, args, range, gates, gate, state);
    }
    for (int64_t u = range.channel_begin; u < range.channel_end; u += NK_CHUNK) {
      const int count = (int)nk_min(range.channel_end - u, NK_CHUNK);
      update_state(p, args, gates + u, state + u, next_state + u, count);
    }
    complete_gate(p, args, range, gates, NK_GATE_OUTPUT, next_state);
    for (int64_t u = range.channel_begin; u < range.channel_end; u += NK_CHUNK) {
      const int count = (int)nk_min(range.channel_end - u, NK_CHUNK);
      show_state(p, args, gates + u, next_state + u, hidden + u, count);
    }
  }
  return NK_STATUS_OK;
}

// One step of an LSTM's cells, from complete sums. A group takes a row of LENGTH units, since
// normalising a gate needs them all.
#include "lstm_cell.cuh"
#include "thread_group.cuh"

#if IS_FIXED

enum { EXTRA_BITS = 10 };

typedef struct {
  int32_t mean;
  rescale to_normal;
} statistics;

GROUP_FOLD(group_sum, int64_t, a + b)

// The rescale by 1 / sqrt(x), by Newton's method in Q3.28.
INLINE rescale inverse_root(int32_t x) {
  if (x <= 1) return {0, 0x7fffffff, 0, false};
  const int quarters = (__clz(x) - 3) >> 1;  // They bring x to 28 or 29 bits.
  x = quarters < 0 ? x >> -2 * quarters : x << 2 * quarters;
  const int32_t half = round_shift(x >> 1, 1, false), root_of_half = 1518500250;
  int32_t root = 1 << 28;
  for (int i = 0; i < 5; i++) {
    const int64_t cube = (int64_t)high_product(high_product(root, root), root) << 6;
    const int32_t correction = high_product(half, (int32_t)integer_minimum(cube, 0x7fffffff));
    root = (high_product(3 << 27, root) - correction) * 8;
  }
  root = high_product(root, root_of_half);
  const int right = 11 - quarters;
  return {0, right < 0 ? root << -right : root, right < 0 ? 0 : right, false};
}

#define MEASURE(result, gate, value) \
  int64_t sum = 0, squares = 0;      \
  EACH_TERM(t, u) {                  \
    sum += value;                    \
    squares += value * value;        \
  }                                  \
  result = statistics_of(group_sum(sum), group_sum(squares), gate)

INLINE statistics statistics_of(int64_t sum, int64_t squares, int gate) {
  const int32_t floors[GATES] = {VARIANCE_FLOORS};
  const int64_t unit = 1 << EXTRA_BITS, mean = sum * unit / LENGTH;
  const int64_t variance = (squares * (unit * unit / LENGTH) - mean * mean) / (unit * unit);
  return {(int32_t)mean, inverse_root(variance > 0 ? (int32_t)variance : floors[gate])};
}

INLINE int32_t normalized(int32_t x, statistics s, int gate, int16_t weight, int32_t bias) {
  const rescale to_gate[GATES] = {NORMS};
  const uint32_t normal = rescaled(x * (1 << EXTRA_BITS) - s.mean, s.to_normal);
  const int32_t coarse = round_shift((int32_t)(normal * weight + bias), EXTRA_BITS, false);
  return rescaled_within(coarse, to_gate[gate], 0, -32768, 32767);
}

#else

#define VARIANCE_EPSILON 1e-8f

typedef struct {
  float mean, scale;
} statistics;

GROUP_FOLD(group_sum, float, a + b)

#define MEASURE(result, gate, value)                                   \
  float mean = 0.0f, squares = 0.0f;                                   \
  EACH_TERM(t, u) mean += value;                                       \
  mean = group_sum(mean) / LENGTH;                                     \
  EACH_TERM(t, u) squares = fmaf(value - mean, value - mean, squares); \
  result = {mean, float_rsqrt(group_sum(squares) / LENGTH + VARIANCE_EPSILON)}

INLINE float normalized(float x, statistics s, int, float weight, float bias) {
  return fmaf((x - s.mean) * s.scale, weight, bias);
}

#endif

// A gate of unit u that has seen the cell state, and that gate normalised, if the layer does so.
#define SEEN(g, state)                                                              \
  (HAS_PEEPHOLES && g != CELL_GATE                                                  \
       ? peeped(sums[g * LENGTH + u], g, peepholes[(g - 1) * LENGTH + u], state[u]) \
       : sums[g * LENGTH + u])
#define COMPLETE(g, state)                                                              \
  (HAS_NORMS ? normalized(SEEN(g, state), measured[g], g, norm_weights[g * LENGTH + u], \
                          norm_biases[g * LENGTH + u])                                  \
             : SEEN(g, state))

KERNEL(THREADS)(const gate_type* sums, const cell_type* norm_weights, const gate_type* norm_biases,
                hidden_type* hidden CELL_PARAMETERS) {
  const thread_group t = own_group();
  const bool works = !t.is_spare;  // Another group is changing the state that a spare one names.
  sums += t.item * SUMS_STRIDE;
  cells += t.item * LENGTH;
  next_cells += t.item * LENGTH;
  statistics measured[GATES];
  await_inputs();

  UNROLL for (int g = 0; g < GATES; g++) {
    if (!HAS_NORMS || g == OUTPUT_GATE) continue;
    MEASURE(measured[g], g, (works ? SEEN(g, cells) : 0));
  }
  EACH_TERM(t, u) {
    if (!works) break;
    gate_type gates[GATES];
    UNROLL for (int g = 0; g < GATES; g++) gates[g] = g == OUTPUT_GATE ? 0 : COMPLETE(g, cells);
    next_cells[u] = next_cell(gates, cells[u], tables);
  }
  if (HAS_NORMS) {
    MEASURE(measured[OUTPUT_GATE], OUTPUT_GATE, (works ? SEEN(OUTPUT_GATE, next_cells) : 0));
  }
  if (!works) return;
  EACH_TERM(t, u) {
    hidden[t.item * Y_STRIDE + u] = shown(COMPLETE(OUTPUT_GATE, next_cells), next_cells[u], tables);
  }
}

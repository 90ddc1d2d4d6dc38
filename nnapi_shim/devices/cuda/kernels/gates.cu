// BATCH rows of DEPTH values times weights [GATES, UNITS, DEPTH]. A warp takes one unit of ROWS
// rows. Rows lie a stride apart, so that one step of a sequence can be read and written in place.
// If IS_LSTM the sums go on through the cells, and y is the hidden state.
#define LANES WARP
#include "gate_sums.cuh"
#include "lstm_cell.cuh"

// In a turn each lane takes one value of a row. The constant weights of the first turns are fetched
// while the launch before this one still runs.
#define TURNS ((DEPTH + WARP - 1ll) / WARP)
#define EARLY_TURNS (!CONSTANT_WEIGHTS ? 0 : TURNS < 64 / GATES ? TURNS : 64 / GATES)

typedef struct {
  number of_gate[GATES];
} column;

INLINE bool is_inside(uint32_t k) { return DEPTH % WARP == 0 || k < DEPTH; }

INLINE column column_at(const weight_type* weights, uint32_t unit, uint32_t k) {
  column w = {};
  UNROLL for (int g = 0; g < GATES; g++) {
    if (is_inside(k)) w.of_gate[g] = weight_number(weights[(g * UNITS + unit) * DEPTH + k]);
  }
  return w;
}

INLINE void add_products(number parts[ROWS][GATES], const row_type* const* rows,
                         const row_quantization* grids, uint32_t k, column w) {
  UNROLL for (int r = 0; r < ROWS; r++) {
    const number x = is_inside(k) ? row_number(rows[r][k], grids[r]) : 0;
    UNROLL for (int g = 0; g < GATES; g++) parts[r][g] = multiply_add(x, w.of_gate[g], parts[r][g]);
  }
}

KERNEL(THREADS)(const row_type* x, const weight_type* weights, const sum_type* bias,
                const sum_type* addend, OUTPUT_TYPE* y CELL_PARAMETERS) {
  const uint32_t warp = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
  const uint32_t lane = threadIdx.x % WARP, unit = warp % UNITS, first_row = warp / UNITS * ROWS;
  column early[EARLY_TURNS + 1];
  UNROLL for (int turn = 0; turn < EARLY_TURNS; turn++) {
    early[turn] = column_at(weights, unit, turn * WARP + lane);
  }
  await_inputs();
  if (first_row >= BATCH) return;

  // The first lanes each finish a row. They ask for what that takes now, to have it in time.
  const uint32_t row = first_row + lane;
  const bool finishes = lane < ROWS && row < BATCH;
  sum_type gates[GATES], biases[GATES];
  UNROLL for (int g = 0; g < GATES; g++) {
    biases[g] = bias ? bias[g * UNITS + unit] : 0;
    gates[g] = addend && finishes ? addend[row * ADDEND_STRIDE + g * UNITS + unit] : 0;
  }
#if IS_LSTM
  cell_type cell = finishes ? cells[row * UNITS + unit] : 0, peeps[GATES];
  load_peepholes(peeps, peepholes, unit);
#endif

  const row_type* rows[ROWS];
  row_quantization grids[ROWS];
  float own_scale = 0.0f;
  UNROLL for (int r = 0; r < ROWS; r++) {
    rows[r] = x + (first_row + r < BATCH ? first_row + r : first_row) * X_STRIDE;
    float low = 0.0f, high = 0.0f;
    for (uint32_t k = lane; ARITHMETIC == DYNAMIC_RANGE && k < DEPTH; k += WARP) {
      low = fminf(low, rows[r][k]);
      high = fmaxf(high, rows[r][k]);
    }
    grids[r] = quantization_of(low, high);
    if (r == lane) own_scale = grids[r].scale;
  }

  number parts[ROWS][GATES] = {};
  UNROLL for (int turn = 0; turn < EARLY_TURNS; turn++) {
    add_products(parts, rows, grids, turn * WARP + lane, early[turn]);
  }
  _Pragma("unroll 8") for (uint32_t turn = EARLY_TURNS; turn < TURNS; turn++) {
    const uint32_t k = turn * WARP + lane;
    add_products(parts, rows, grids, k, column_at(weights, unit, k));
  }
  add_up_lanes(parts);

  if (!finishes) return;
  UNROLL for (int g = 0; g < GATES; g++) {
    gates[g] = gate_sum(parts[0][g], own_scale, g, biases[g], gates[g]);
  }
#if IS_LSTM
  y[row * Y_STRIDE + unit] = advance(gates, &cell, peeps, tables);
  next_cells[row * UNITS + unit] = cell;
#else
  UNROLL for (int g = 0; g < GATES; g++) {
#if ARITHMETIC != FIXED_POINT
    gates[g] = clamp_float(activate(gates[g], ACTIVATION), -CLIP, CLIP);
#endif
    y[row * Y_STRIDE + g * UNITS + unit] = (OUTPUT_TYPE)gates[g];
  }
#endif
}

// BATCH rows of DEPTH values times weights [GATES, UNITS, DEPTH]. A warp takes one unit of ROWS
// rows. Rows lie a stride apart, so that one step of a sequence can be read and written in place.
// If IS_LSTM the sums go on through the cells, and y is the hidden state.
#define LANES WARP
#include "gate_sums.cuh"
#include "lstm_cell.cuh"

KERNEL(THREADS)(const row_type* x, const weight_type* weights, const sum_type* bias,
                const sum_type* addend, OUTPUT_TYPE* y CELL_PARAMETERS) {
  const uint32_t warp = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
  const uint32_t lane = threadIdx.x % WARP, unit = warp % UNITS, first_row = warp / UNITS * ROWS;
  await_inputs();
  if (first_row >= BATCH) return;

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
  _Pragma("unroll 8") for (uint32_t turn = 0; turn < (DEPTH + WARP - 1ll) / WARP; turn++) {
    const uint32_t k = turn * WARP + lane;
    if (k >= DEPTH) continue;
    UNROLL for (int g = 0; g < GATES; g++) {
      const number weight = weight_number(weights[(g * UNITS + unit) * DEPTH + k]);
      UNROLL for (int r = 0; r < ROWS; r++) {
        parts[r][g] = multiply_add(row_number(rows[r][k], grids[r]), weight, parts[r][g]);
      }
    }
  }
  add_up_lanes(parts);

  const uint32_t row = first_row + lane;
  if (lane >= ROWS || row >= BATCH) return;
  sum_type gates[GATES];
  UNROLL for (int g = 0; g < GATES; g++) {
    const uint32_t channel = g * UNITS + unit;
    gates[g] = gate_sum(parts[0][g], own_scale, g, bias ? bias[channel] : 0,
                        addend ? addend[row * ADDEND_STRIDE + channel] : 0);
  }
#if IS_LSTM
  cell_type cell = cells[row * UNITS + unit], peeps[GATES];
  load_peepholes(peeps, peepholes, unit);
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

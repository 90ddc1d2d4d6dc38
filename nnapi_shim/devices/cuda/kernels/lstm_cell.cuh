// One unit of an LSTM with GATES gates: a FloatCell, or if IS_FIXED a FixedPointCell.
#pragma once

#include "recurrent.cuh"

enum { CELL_GATE, FORGET_GATE, OUTPUT_GATE, INPUT_GATE };

#if !IS_LSTM
#define CELL_PARAMETERS
#else

// The last parameters of a kernel that can also advance cells. The two states may be one.
#define CELL_PARAMETERS \
  , const cell_type *cells, const cell_type *peepholes, const int16_t *tables, cell_type *next_cells

#if IS_FIXED

typedef int32_t gate_type;
typedef int16_t cell_type;  // Also of the weights of peepholes and norms.
typedef int8_t hidden_type;

// Three tables of 65536 results each, from that of the lowest int16 on.
enum { LOGISTIC_TABLE, GATE_TANH_TABLE, CELL_TANH_TABLE };

INLINE int32_t look_up(const int16_t* tables, int table, int32_t x) {
  return tables[table * 65536 + 32768 + x];
}

INLINE gate_type peeped(gate_type sum, int gate, cell_type weight, cell_type cell) {
  const rescale to_gate[GATES] = {PEEPHOLES};
  return rescaled_within(weight * cell, to_gate[gate - 1], sum, -32768, 32767);
}

INLINE cell_type next_cell(const gate_type* gates, cell_type cell, const int16_t* tables) {
  const int32_t keep = look_up(tables, LOGISTIC_TABLE, gates[FORGET_GATE]);
  const int32_t admit =
      GATES > INPUT_GATE ? look_up(tables, LOGISTIC_TABLE, gates[GATES - 1]) : 32767 - keep;
  const int32_t offered = look_up(tables, GATE_TANH_TABLE, gates[CELL_GATE]);
  return rescaled_within(keep * cell, {KEPT}, rescaled(admit * offered, {ADDED}), CELL_BOUNDS);
}

INLINE hidden_type shown(gate_type output_gate, cell_type cell, const int16_t* tables) {
  const int32_t widened = (int32_t)clamp_integer(cell * (1 << TANH_SHIFT), -32768, 32767);
  const int32_t product =
      look_up(tables, LOGISTIC_TABLE, output_gate) * look_up(tables, CELL_TANH_TABLE, widened);
  return rescaled_within(product, {HIDDEN}, HIDDEN_ZERO_POINT, -128, 127);
}

#else

typedef float gate_type, cell_type, hidden_type;

INLINE float peeped(float sum, int, float weight, float cell) { return fmaf(weight, cell, sum); }

INLINE float next_cell(const float* gates, float cell, const int16_t*) {
  const float keep = float_logistic(gates[FORGET_GATE]);
  const float admit = GATES > INPUT_GATE ? float_logistic(gates[GATES - 1]) : 1.0f - keep;
  const float offered = activate(gates[CELL_GATE], ACTIVATION);
  return clamp_float(fmaf(keep, cell, admit * offered), -CELL_CLIP, CELL_CLIP);
}

INLINE float shown(float output_gate, float cell, const int16_t*) {
  return float_logistic(output_gate) * activate(cell, ACTIVATION);
}

#endif

// The peephole weights of a unit, by gate.
INLINE void load_peepholes(cell_type* peeps, const cell_type* peepholes, uint32_t unit) {
  UNROLL for (int g = FORGET_GATE; HAS_PEEPHOLES && g < GATES; g++) {
    peeps[g] = peepholes[(g - 1) * UNITS + unit];
  }
}

// A whole step of a unit whose gates are not normalised. Returns its hidden state.
INLINE hidden_type advance(gate_type* gates, cell_type* cell, const cell_type* peeps,
                           const int16_t* tables) {
  UNROLL for (int g = FORGET_GATE; HAS_PEEPHOLES && g < GATES; g++) {
    if (g != OUTPUT_GATE) gates[g] = peeped(gates[g], g, peeps[g], *cell);
  }
  *cell = next_cell(gates, *cell, tables);
  gate_type output_gate = gates[OUTPUT_GATE];
  if (HAS_PEEPHOLES) output_gate = peeped(output_gate, OUTPUT_GATE, peeps[OUTPUT_GATE], *cell);
  return shown(output_gate, *cell, tables);
}

#endif

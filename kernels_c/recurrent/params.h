// Parameters of the kernels of recurrent layers. Read by cffi.
#ifndef NK_RECURRENT_PARAMS_H
#define NK_RECURRENT_PARAMS_H

#include <stdbool.h>
#include <stdint.h>

#define NK_MAX_GATES 4

typedef enum {
  NK_RECURRENT_NONE = 0,
  NK_RECURRENT_RELU = 1,
  NK_RECURRENT_RELU1 = 2,
  NK_RECURRENT_RELU6 = 3,
  NK_RECURRENT_TANH = 4,
  NK_RECURRENT_LOGISTIC = 6,
} nk_recurrent_activation;

// (x << left) * multiplier / 2^31, rounded half up, and that over 2^right, rounded half away.
typedef struct {
  int32_t left, multiplier, right;
  bool halves_up;  // In the second rounding too.
} nk_rescale;

// pack_gates_f32, pack_gates_i8(weights [gates][units][depth]) -> packed. Channels are units.
// Each gate becomes panels of one tile of units: [depth][tile] floats, or [depth / 2][tile][2]
// bytes. Units and pairs are filled up with zeros.
typedef struct {
  int64_t gates, units, depth;
} nk_gates_shape;

// Begins a packed row. Its values less their zero point follow as int16_t, an even number of them.
typedef struct {
  float scale;
  int32_t sum;
} nk_packed_row;

// pack_a_gates_f32, pack_a_gates_i8(input) -> packed rows. The first quantises each over its own
// range. gates_f32(input, packed, bias, addend) -> output, where bias and addend may be absent.
// gates_dynamic and gates_fixed take packed rows for an input. The latter writes int32_t or int8_t.
// A row of the output is [gates][units]. Channels are units, and a call computes all their gates.
typedef struct {
  nk_gates_shape shape;
  int64_t input_stride, addend_stride, output_stride;  // Between rows, in elements.
  bool descending;                                     // Begin with the last weights.

  // For a float output.
  nk_recurrent_activation activation;
  float clip;
  float scales[NK_MAX_GATES];
  bool asymmetric;

  // For a fixed-point output.
  nk_rescale rescales[NK_MAX_GATES];
  int32_t input_zero_point, weight_zero_point, zero_point, bounds[2];
  bool stores_int8;
} nk_gates_params;

typedef enum { NK_GATE_CELL, NK_GATE_FORGET, NK_GATE_OUTPUT, NK_GATE_INPUT } nk_gate;

// lstm_cell_f32(gates, state, next state, hidden, peepholes, norm weights, norm biases), of which
// the last three may be absent. Those modify the gates in place, and the two states may be one.
// lstm_cell_fixed takes three more: tables of the logistic function, of a gate's tanh and of the
// state's. Channels are units, and a call that normalises must have them all.
typedef struct {
  int64_t gates, units, hidden_stride;

  // For floats.
  nk_recurrent_activation activation;
  float clip;

  // For fixed point.
  nk_rescale kept, added, hidden, peepholes[NK_MAX_GATES], norms[NK_MAX_GATES];
  int32_t hidden_zero_point, tanh_shift, bounds[2], variance_floors[NK_MAX_GATES];
} nk_lstm_cell_params;

// svdf_f32, svdf_fixed(features, weights, bias, state) -> next state, output. Channels are units.
typedef struct {
  int64_t units, rank, memory;
  bool keeps_oldest;  // Else a filter's state holds its newer features and then a zero.
  nk_recurrent_activation activation;
  nk_rescale rescale;
  int32_t zero_point;
} nk_svdf_params;

#endif

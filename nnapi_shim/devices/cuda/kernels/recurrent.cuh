// The activations and the integer arithmetic of recurrent layers. What may overflow is computed
// unsigned, and wraps as it does in TFLite.
#pragma once

#include "functions.cuh"

enum { NONE, RELU, RELU1, RELU6, TANH, LOGISTIC };

INLINE float activate(float x, int activation) {
  if (activation == TANH) return float_tanh(x);
  if (activation == LOGISTIC) return float_logistic(x);
  if (activation == RELU1) return clamp_float(x, -1.0f, 1.0f);
  return activation == NONE ? x : clamp_float(x, 0.0f, activation == RELU ? INFINITY : 6.0f);
}

// See Rescale in primitives/recurrent.py. The macros that hold some list their fields.
typedef struct {
  int32_t left, multiplier, right, halves_up;
} rescale;

// a * b / 2^31, rounded half up.
INLINE int32_t high_product(int32_t a, int32_t b) {
  return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
}

// x / 2^bits, with halves rounded up or else away from zero.
INLINE int32_t round_shift(int32_t x, int32_t bits, bool halves_up) {
  const int32_t mask = (int32_t)((1u << bits) - 1);
  return (x >> bits) + ((x & mask) > (mask >> 1) + (x < 0 && !halves_up));
}

INLINE int32_t rescaled(uint32_t x, rescale by) {
  return round_shift(high_product((int32_t)(x << by.left), by.multiplier), by.right, by.halves_up);
}

INLINE int32_t rescaled_within(uint32_t x, rescale by, int32_t offset, int32_t low, int32_t high) {
  return (int32_t)clamp_integer((int64_t)rescaled(x, by) + offset, low, high);
}

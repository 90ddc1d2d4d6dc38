// How a row of floats is quantised over its own range, by the rule of numerics/dynamic_range.py.
#pragma once

#include "functions.cuh"

typedef struct {
  float scale, inverse, zero_point;
} row_quantization;

// The range includes zero.
INLINE row_quantization choose_quantization(float low, float high, bool asymmetric) {
  const float units = asymmetric ? 255.0f : 127.0f;
  const float span = low == high ? units : asymmetric ? high - low : fmaxf(high, -low);
  const float inverse = units / span;
  // The bound is for NaN, which an infinite range gives.
  const float lowest = rintf(fmaxf(low * inverse, -255.0f));
  return {span / units, inverse, asymmetric ? -128 - lowest : 0.0f};
}

INLINE int32_t quantize(float x, row_quantization q) {
  const float units = fminf(fmaxf(x * q.inverse, -128 - q.zero_point), 127 - q.zero_point);
  return (int32_t)rintf(units) + (int32_t)q.zero_point;
}

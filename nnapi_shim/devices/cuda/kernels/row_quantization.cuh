// How a row of floats is quantised over its own range, by the rule of numerics/dynamic_range.py.
#pragma once

#include "functions.cuh"

typedef struct {
  float scale, inverse, zero_point, lowest;
} row_quantization;

// The range includes zero. Each precision is TFLite's, so that a value near a tie rounds its way.
INLINE row_quantization choose_quantization(float low, float high, bool asymmetric) {
  if (low == high) return {1.0f, 1.0f, 0.0f, 0.0f};
  if (!asymmetric) {
    const float reach = fmaxf(high, -low);
    return {reach / 127, 127 / reach, 0.0f, -127.0f};
  }
  const double step = (double)(high - low) / 255, below = low / step, above = high / step;
  const double exact = 128 - below < 127 + above ? -128 - below : 127 - above;
  const float zero_point = (float)round(fmin(fmax(exact, -128.0), 127.0));
  return {(float)step, 1 / (float)step, zero_point, -128.0f};
}

INLINE int32_t quantize(float x, row_quantization q) {
  const float steps = fminf(fmaxf(x * q.inverse, q.lowest - q.zero_point), 127 - q.zero_point);
  return round_away(steps) + (int32_t)q.zero_point;
}

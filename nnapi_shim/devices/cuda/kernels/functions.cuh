// The functions that producers call. Most are named after an nk_unary_function or an
// nk_binary_function, and treat NaN and infinity as the CPU's kernels do.
#pragma once

#include "common.cuh"

#define UNROLL _Pragma("unroll")
#define UNROLLED(i, count) UNROLL for (int i = 0; i < (int)(count); i++)
#define LARGEST_FLOAT 0x1.fffffep127f

// Passes NaN through.
INLINE float clamp_float(float x, float low, float high) {
  x = low > x ? low : x;
  return high < x ? high : x;
}

INLINE int64_t clamp_integer(int64_t x, int64_t low, int64_t high) {
  return x < low ? low : x > high ? high : x;
}

INLINE float zero_for_nan(float x) { return x == x ? x : 0.0f; }

// To the nearest integer, and halves away from zero.
INLINE int32_t round_away(float x) { return (int32_t)(x + copysignf(0x1.fffffep-2f, x)); }

INLINE int32_t nearest_unit(float x, float scale, float low, float high) {
  return round_away(clamp_float(zero_for_nan(x / scale), low, high));
}

INLINE int64_t truncate_within(float x, int64_t low, int64_t high) {
  return x <= (float)low ? low : x < (float)high ? (int64_t)x : high;
}

// Leaves the nearest TF32 number, and gives the rest. The largest floats are cut, lest they
// overflow.
INLINE uint32_t split_tf32(uint32_t* bits) {
  const float whole = __uint_as_float(*bits);
  if (fabsf(whole) < 0x1.ffep127f) *bits += 0x1000;
  *bits &= 0xffffe000;
  return __float_as_uint(whole - __uint_as_float(*bits));
}

INLINE double double_of_bits(int64_t bits) { return __longlong_as_double(bits); }

// These two apply a Rounding of primitives/fixed_point.py, as kernels_c/fixed_point does.
INLINE int32_t rounded_operand(double x, double factor, double nudge) {
  const int32_t reach = 1 << 29;
  x *= factor;
  return (int32_t)(x + (copysign(nudge, x) + (reach + 0.5))) - reach;
}

INLINE int16_t stored_int16(double x, double factor, double nudge, int32_t low, int32_t high) {
  const int32_t reach = 1 << 15;
  x *= factor;
  x += copysign(nudge, x) + (reach + 0.5);
  return (int32_t)fmin(fmax(x, (double)(low + reach)), (double)(high + reach)) - reach;
}

#define UNARY(name, result) \
  INLINE float float_##name(float x) { return result; }

UNARY(abs, fabsf(x))
UNARY(neg, -x)
UNARY(sign, x == x ? (float)((x > 0.0f) - (x < 0.0f)) : x)
UNARY(floor, floorf(x))
UNARY(ceil, ceilf(x))
UNARY(round, rintf(x))
UNARY(sqrt, sqrtf(x))
UNARY(rsqrt, 1.0f / sqrtf(x))
UNARY(exp, expf(x))
UNARY(log, logf(x))
UNARY(sin, sinf(x))
UNARY(cos, cosf(x))
// This form keeps the denormal results, where __fdividef(1, 1 + exp(-x)) gives 0.
UNARY(logistic, (x < 0.0f ? expf(-fabsf(x)) : 1.0f) * __fdividef(1.0f, 1.0f + expf(-fabsf(x))))
UNARY(tanh, tanhf(x))
UNARY(hard_swish, x*(clamp_float(x + 3.0f, 0.0f, 6.0f) * (1.0f / 6)))
UNARY(erf, erff(x))
UNARY(gelu, x* fmaf(erff(x * 0.70710678f), 0.5f, 0.5f))
// (1 + tanh u) / 2 is the logistic function of 2u, where u = sqrt(2 / pi) (x + 0.044715 x^3).
UNARY(gelu_tanh, x* float_logistic(x* fmaf(x* x, 1.5957691f * 0.044715f, 1.5957691f)))
#undef UNARY

INLINE float float_elu(float x, float alpha) { return x < 0.0f ? alpha * expm1f(x) : x; }

#define OF_FLOATS(name, result) \
  INLINE float float_##name(float a, float b) { return result; }
#define OF_INTEGERS(name, result) \
  INLINE int64_t integer_##name(int64_t a, int64_t b) { return result; }
#define OF_BOTH(name, result) OF_FLOATS(name, result) OF_INTEGERS(name, result)

OF_BOTH(maximum, a > b ? a : b)
OF_BOTH(minimum, a < b ? a : b)
OF_BOTH(equal, a == b)
OF_BOTH(not_equal, a != b)
OF_BOTH(less, a < b)
OF_BOTH(less_equal, a <= b)

OF_FLOATS(add, a + b)
OF_FLOATS(sub, a - b)
OF_FLOATS(mul, a* b)
OF_FLOATS(div, a / b)
OF_FLOATS(prelu, a >= 0.0f ? a : a * b)
OF_FLOATS(squared_difference, (a - b) * (a - b))
OF_FLOATS(pow, powf(a, b))
OF_FLOATS(atan2, atan2f(a, b))
OF_FLOATS(hypot, hypotf(a, b))
// In float32 a quotient just under a whole number could round up to it.
OF_FLOATS(floor_div, (float)floor((double)a / b))

INLINE float float_floor_mod(float a, float b) {
  const float rest = fmodf(a, b);
  return rest != 0.0f && (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
}

// Integers wrap around. Dividing by zero gives zero, and failing the run is up to the caller.
OF_INTEGERS(add, (uint64_t)a + b)
OF_INTEGERS(sub, (uint64_t)a - b)
OF_INTEGERS(mul, (uint64_t)a* b)
OF_INTEGERS(squared_difference, integer_mul(integer_sub(a, b), integer_sub(a, b)))
OF_INTEGERS(div, b == 0 || b == -1 ? integer_mul(a, b) : a / b)
OF_INTEGERS(rest, b == 0 || b == -1 ? 0 : a % b)
OF_INTEGERS(truncates_upward, integer_rest(a, b) && (a < 0) != (b < 0))
OF_INTEGERS(floor_div, integer_div(a, b) - integer_truncates_upward(a, b))
OF_INTEGERS(floor_div_or_zero, integer_floor_div(a, b))
OF_INTEGERS(floor_mod, integer_rest(a, b) + integer_truncates_upward(a, b) * b)
#undef OF_FLOATS
#undef OF_INTEGERS
#undef OF_BOTH

INLINE int64_t integer_pow(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2, base = integer_mul(base, base)) {
    if (exponent % 2) result = integer_mul(result, base);
  }
  return result;
}

// Elementary functions of vectors. Each is within a few ulp unless it says otherwise, gives the
// limit at an infinity and passes NaN through. They cover float32's denormals, unless the mode
// flushes those. Far out in a tail they give 0 without an underflow, which is slow on some CPUs.
#ifndef NK_SIMD_MATH_H
#define NK_SIMD_MATH_H

#include "kernels_c/simd/simd.h"

typedef uint32_t nk_bits __attribute__((vector_size(sizeof(vf))));

#define NK_INFINITY __builtin_inff()

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
#define NK_LN2_HIGH 0x1.62e4p-1f
#define NK_LN2_LOW 0x1.7f7d1cp-20f

NK_INLINE vf vf_abs(vf x) { return (vf)((vi)x & INT32_MAX); }

// `magnitude` must not be negative.
NK_INLINE vf vf_with_sign(vf magnitude, vf sign) {
  return (vf)((vi)magnitude | ((vi)sign & INT32_MIN));
}

// To the nearest whole number, halves to the even one: adding 2^23 leaves no bits for a fraction.
NK_INLINE vf vf_round(vf x) {
  const vf size = vf_abs(x);
  return vf_select(size < 0x1p23f, vf_with_sign((size + 0x1p23f) - 0x1p23f, x), x);
}

NK_INLINE vf vf_floor(vf x) {
  const vf nearest = vf_round(x);
  return vf_select(nearest > x, nearest - 1.0f, nearest);
}

// Coefficients go from the highest power down.
NK_INLINE vf vf_horner(vf x, const float* coefficients, int count) {
  vf y = vf_splat(coefficients[0]);
  NK_UNROLL for (int i = 1; i < count; i++) y = vf_fma(y, x, vf_splat(coefficients[i]));
  return y;
}

#define NK_POLYNOMIAL(x, ...) \
  vf_horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

// exp(x) = 2^n * (1 + fraction), for n = round(x / ln 2).
typedef struct {
  vf power, fraction;
} nk_exp_parts;

// Here n is -151, the first at which exp(x) rounds to 0.
#define NK_EXP_UNDERFLOW -104.7f

// The power is 2^(n + offset): 0 if that exponent is -127, infinite if 128, and wrong beyond them.
NK_INLINE nk_exp_parts vf_exp_parts(vf x, int offset) {
  // The sum rounds x / ln 2 to n, and leaves the power's biased exponent in its low bits.
  const vf shift = vf_splat(0x1.8p23f + (float)(127 + offset));
  const vf shifted = vf_fma(x, vf_splat(0x1.715476p0f), shift);
  const vf n = shifted - shift;
  const vf r = vf_fma(n, vf_splat(-NK_LN2_LOW), vf_fma(n, vf_splat(-NK_LN2_HIGH), x));
  const vf tail =
      NK_POLYNOMIAL(r, 0.00138825284f, 0.0083665429f, 0.0416672005f, 0.166665435f, 0.499999982f);
  return (nk_exp_parts){(vf)((nk_bits)shifted << 23), vf_fma(tail * r, r, r)};
}

#define NK_EXP_SCALE 0x1p24f

// NK_EXP_SCALE * exp(x), for x <= 0. It costs less than vf_exp, and a softmax's scale cancels.
NK_INLINE vf vf_scaled_exp_of_negative(vf x) {
  const nk_exp_parts e = vf_exp_parts(vf_max(vf_splat(NK_EXP_UNDERFLOW), x), 24);
  return vf_fma(e.power, e.fraction, e.power);
}

// exp(x) - 1, for x <= 0.
NK_INLINE vf vf_expm1_of_negative(vf x) {
  const nk_exp_parts e = vf_exp_parts(vf_max(vf_splat(-30.0f), x), 0);
  return vf_fma(e.power, e.fraction, e.power - 1.0f);
}

// 2^n is no normal float at either end, so it is 2^(n - 1) * 2, or for x < 0, 2^(n + 24) * 2^-24.
// Handling denormals, here and in vf_log, costs a seventh more. Skip it if nk_flushes_denormals().
NK_INLINE vf vf_exp(vf x, bool with_denormals) {
  const vf lowest = vf_splat(with_denormals ? NK_EXP_UNDERFLOW : -87.4f);
  const nk_exp_parts e = vf_exp_parts(vf_clamp(x, lowest, vf_splat(89.0f)), -1);
  if (!with_denormals) return e.power * vf_fma(e.fraction, vf_splat(2.0f), vf_splat(2.0f));
  const nk_bits moved = (nk_bits)((vi)x >> 31) & (25 << 23);
  const vf rest = (vf)((nk_bits)vf_splat(2.0f) - moved);
  return (vf)((nk_bits)e.power + moved) * vf_fma(e.fraction, rest, rest);
}

// 1 / (1 + exp(-x)), with both sides scaled so that the divisor overflows only if the result is 0.
NK_INLINE vf vf_logistic(vf x) {
  const vf one = vf_splat(0x1p-23f),
           minus_x = vf_clamp(-x, vf_splat(-30.0f), vf_splat(-NK_EXP_UNDERFLOW));
  const nk_exp_parts e = vf_exp_parts(minus_x, -23);
  return one / vf_fma(e.power, e.fraction + 1.0f, one);
}

NK_INLINE vf vf_hard_swish(vf x) {
  return x * (vf_clamp(x + 3.0f, vf_splat(0.0f), vf_splat(6.0f)) * (1.0f / 6));
}

// A minimax rational function, which reaches 1 before the bound at which x is clamped.
NK_INLINE vf vf_tanh(vf x) {
  x = vf_clamp(x, vf_splat(-8.75f), vf_splat(8.75f));
  const vf u = x * x;
  const vf p = NK_POLYNOMIAL(u, 1.52301105e-8f, 2.18944569e-5f, 3.57158622e-3f, 0.134444878f, 1);
  const vf q = NK_POLYNOMIAL(u, 8.52232631e-7f, 3.41127219e-4f, 2.61643976e-2f, 0.467778146f, 1);
  return vf_clamp(x * p / q, vf_splat(-1.0f), vf_splat(1.0f));
}

// Gives a positive denormal, which is its bits times 2^-149, an exponent field of 0 or below.
NK_INLINE vf vf_normalize(vf x) {
  return vf_select(x < 0x1p-126f, (vf)((nk_bits)vf_from_vi((vi)x) - (149u << 23)), x);
}

NK_INLINE vf vf_log(vf x, bool with_denormals) {
  // x = 2^n * m, with m between sqrt(1/2) and sqrt(2). Then log m = 2 atanh((m - 1) / (m + 1)).
  const int32_t root_half = 0x3F3504F3;
  const vi offset = (vi)((nk_bits)(with_denormals ? vf_normalize(x) : x) - root_half);
  const vf n = vf_from_vi(offset >> 23);
  const vf m = (vf)((offset & 0x7FFFFF) + root_half);
  const vf s = (m - 1.0f) / (m + 1.0f);
  const vf tail = s * s * NK_POLYNOMIAL(s * s, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3);
  const vf small = vf_fma(n, vf_splat(NK_LN2_LOW), vf_fma(s, tail, s + s));
  const vf y = vf_select(x < NK_INFINITY, vf_fma(n, vf_splat(NK_LN2_HIGH), small), x);
  const vf undefined = vf_select(x == 0.0f, vf_splat(-NK_INFINITY), vf_splat(__builtin_nanf("")));
  return vf_select(x > 0.0f, y, undefined);
}

// The standard normal distribution function, made as vf_tanh is. Its error is absolute: 2e-7.
NK_INLINE vf vf_normal_cdf(vf x) {
  x = vf_clamp(x, vf_splat(-5.75f), vf_splat(5.75f));
  const vf u = x * x;
  const vf p = NK_POLYNOMIAL(u, 2.33863542e-8f, 6.36001778e-6f, 1.64324534e-4f, 4.65086801e-3f,
                             3.33725289e-2f, 0.398942232f);
  const vf q = NK_POLYNOMIAL(u, 1.21657979e-6f, 7.24009878e-5f, 1.85899751e-3f, 2.83788536e-2f,
                             0.250318617f, 1);
  return vf_clamp(vf_fma(x, p / q, vf_splat(0.5f)), (vf){0}, vf_splat(1.0f));
}

#define NK_MAX_ANGLE 0x1p20f

// x - n pi. Next to a zero nearly all of x cancels, so the product with the first part of pi must
// be exact. That takes a fused multiply-add, or doubles.
NK_INLINE vf vf_less_half_turns(vf x, vf n) {
#if defined(NK_BUILD_AVX512) || defined(NK_BUILD_AVX2) || defined(NK_BUILD_NEON)
  x = vf_fma(n, vf_splat(-0x1.921fb6p1f), x);
  return vf_fma(n, vf_splat(0x1.ee59dap-49f), vf_fma(n, vf_splat(0x1.777a5cp-24f), x));
#else
  typedef double vd __attribute__((vector_size(8 * NK_LANES)));
  const vd angle = __builtin_convertvector(x, vd), k = __builtin_convertvector(n, vd);
  return __builtin_convertvector(angle - k * 0x1.921fb544p1 - k * 0x1.0b4611a626331p-33, vf);
#endif
}

// The sine or the cosine, for |x| <= NK_MAX_ANGLE.
NK_INLINE vf vf_sinusoid(vf x, bool cosine) {
  // x = n pi + r, with n whole for the sine and a half less for the cosine. The quotient is rounded
  // to float32, so the polynomial is fitted beyond pi / 2, to |r| <= 1.68.
  const float offset = cosine ? 0.5f : 0.0f;
  const vf shifted = vf_fma(x, vf_splat(0x1.45f306p-2f), vf_splat(offset)) + 0x1.8p23f;
  const vf r = vf_less_half_turns(x, shifted - 0x1.8p23f - offset);
  const vf tail =
      NK_POLYNOMIAL(r * r, 2.58427531e-6f, -1.97997259e-4f, 8.33293051e-3f, -0.166666538f);
  const vf y = vf_clamp(vf_fma(r * r * tail, r, r), vf_splat(-1.0f), vf_splat(1.0f));
  return (vf)((nk_bits)y ^ (nk_bits)shifted << 31);  // An odd half turn changes the sign.
}

#endif

// Functions of one float32 tensor.
#include <math.h>

#include "kernels_c/elementwise/params.h"
#include "kernels_c/float_mode.h"
#include "kernels_c/simd/lanes.h"

// Larger angles are left to the C library.
NK_INLINE vf sinusoid(vf x, bool cosine) {
  const vi is_small = vf_abs(x) <= NK_LARGEST_ANGLE;
  vf y = vf_sinusoid((vf)((vi)x & is_small), cosine);
  if (vi_all(is_small)) return y;
  for (int i = 0; i < NK_LANES; i++) {
    if (!is_small[i]) y[i] = cosine ? cosf(x[i]) : sinf(x[i]);
  }
  return y;
}

// (1 + tanh u) / 2 is the logistic function of 2u, where u = sqrt(2 / pi) (x + 0.044715 x^3).
NK_INLINE vf gelu_tanh(vf x) {
  const float linear = 1.5957691f;
  return x * vf_logistic(x * NK_POLYNOMIAL(x * x, linear * 0.044715f, linear));
}

#define CASE(name, formula)                                  \
  case NK_UNARY_##name:                                      \
    NK_EACH_VECTOR(range.channel_begin, range.channel_end, { \
      const vf x = vf_read(input + i, n);                    \
      vf_write(output + i, formula, n);                      \
    });                                                      \
    break

NK_TILED_KERNEL(unary_f32, nk_unary_params, 1, 64) {
  const float* input = args[0];
  float* output = args[1];
  const vf zero = {0}, alpha = vf_splat(p->alpha);
  const bool with_denormals = !nk_flushes_denormals();
  switch (p->function) {
    CASE(ABS, vf_abs(x));
    CASE(NEG, -x);
    CASE(SIGN, vf_select(x == x, vf_from_vi((x < zero) - (x > zero)), x));
    CASE(FLOOR, vf_floor(x));
    CASE(CEIL, -vf_floor(-x));
    CASE(ROUND, vf_round(x));
    CASE(SQRT, vf_sqrt(x));
    CASE(RSQRT, 1.0f / vf_sqrt(x));
    CASE(EXP, vf_exp(x, with_denormals));
    CASE(LOG, vf_log(x, with_denormals));
    CASE(SIN, sinusoid(x, false));
    CASE(COS, sinusoid(x, true));
    CASE(LOGISTIC, vf_logistic(x));
    CASE(TANH, vf_tanh(x));
    CASE(ELU, vf_select(x < zero, alpha * vf_expm1_of_negative(vf_min(x, zero)), x));
    CASE(HARD_SWISH, vf_hard_swish(x));
    CASE(GELU, x * vf_normal_cdf(x));
    CASE(GELU_TANH, gelu_tanh(x));
  }
  return NK_STATUS_OK;
}

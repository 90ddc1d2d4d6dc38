// Functions of one float32 tensor.
#include <math.h>

#include "kernels_c/elementwise/block.h"
#include "kernels_c/elementwise/x86.h"
#include "kernels_c/float_mode.h"

// Larger angles are left to the C library. Looking for them first keeps calls out of the main loop.
NK_INLINE void sinusoids(const float* x, float* y, int64_t count, bool cosine) {
  vi is_small = vi_splat(-1);
  NK_EACH_VECTOR(0, count, is_small &= vf_abs(vf_read(x + i, n)) <= NK_MAX_ANGLE);
  if (vi_all(is_small)) {
    NK_WRITE_FLOATS(y, 0, count, vf_sinusoid(vf_read(x + i, n), cosine));
    return;
  }
  NK_EACH_VECTOR(0, count, {
    const vf angles = vf_read(x + i, n);
    vf_write(y + i, vf_sinusoid(angles, cosine), n);
    for (int k = 0; k < n; k++) {
      if (fabsf(angles[k]) > NK_MAX_ANGLE) y[i + k] = cosine ? cosf(angles[k]) : sinf(angles[k]);
    }
  });
}

// (1 + tanh u) / 2 is the logistic function of 2u, where u = sqrt(2 / pi) (x + 0.044715 x^3).
NK_INLINE vf gelu_tanh(vf x) {
  const float linear = 1.5957691f;
  return x * vf_logistic(x * NK_POLYNOMIAL(x * x, linear * 0.044715f, linear));
}

// Near 0 the difference would cancel, so there it is the Taylor series.
NK_INLINE vf error_function(vf x) {
  const vf series = x * NK_POLYNOMIAL(x * x, -8.5483270e-4f, 5.2239776e-3f, -2.6866171e-2f,
                                      0.11283792f, -0.37612639f, 1.1283792f);
  return vf_select(vf_abs(x) < 0.5f, series, 2.0f * vf_normal_cdf(x * 1.41421356f) - 1.0f);
}

#ifdef NK_X86
// Within an ulp or so. With an estimate y and e = 1 - x y^2, the result is y / sqrt(1 - e), or
// y (1 + e / 2 + 3 e^2 / 8 + ...). If y is 0, infinite or NaN, then e is not finite.
NK_INLINE vf refined_estimate(vf x, vf* e) {
  const vf y = vf_rsqrt_estimate(x);
  *e = vf_fma(-(x * y), y, vf_splat(1.0f));
  return vf_fma(y * *e, NK_POLYNOMIAL(*e, 0.375f, 0.5f), y);
}

NK_INLINE vi is_special(vf e) { return ~(vf_abs(e) < 1.0f); }

// Division and square root share one slow unit, so only the special cases go there.
NK_INLINE vf reciprocal_root(vf x) {
  vf e;
  const vf y = refined_estimate(x, &e);
  return vi_any(is_special(e)) ? vf_select(is_special(e), 1.0f / vf_sqrt(x), y) : y;
}
#else
NK_INLINE vf reciprocal_root(vf x) { return 1.0f / vf_sqrt(x); }
#endif

static void reciprocal_roots(const float* input, float* output, int64_t count) {
  int64_t done = 0;
#ifdef NK_X86
  for (; done + 4 * NK_LANES <= count; done += 4 * NK_LANES) {
    const float* x = input + done;
    vf y[4], e[4];
    NK_UNROLL for (int k = 0; k < 4; k++) y[k] = refined_estimate(vf_load(x + k * NK_LANES), &e[k]);
    if (__builtin_expect(vi_any(is_special((e[0] + e[1]) + (e[2] + e[3]))), false)) {
      __asm__("" ::: "memory");  // Loading again here spares the loop four registers.
      NK_UNROLL for (int k = 0; k < 4; k++) y[k] = reciprocal_root(vf_load(x + k * NK_LANES));
    }
    vf_store_x4(output + done, y);
  }
#endif
  NK_EACH_VECTOR(done, count, vf_write(output + i, reciprocal_root(vf_read(input + i, n)), n));
}

#define CASE(name, formula)                                     \
  case NK_UNARY_##name:                                         \
    NK_EACH_ROW(row, block, 1) {                                \
      NK_EACH_VECTOR(0, row.count, {                            \
        const vf x = vf_read((const float*)row.x[0].at + i, n); \
        vf_write((float*)row.y.at + i, formula, n);             \
      });                                                       \
    }                                                           \
    break

NK_MAP_LOOP(unary, nk_unary_params) {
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
    CASE(EXP, vf_exp(x, with_denormals));
    CASE(LOG, vf_log(x, with_denormals));
    CASE(LOGISTIC, vf_logistic(x));
    CASE(TANH, vf_tanh(x));
    CASE(ELU, vf_select(x < zero, alpha * vf_expm1_of_negative(vf_min(x, zero)), x));
    CASE(HARD_SWISH, vf_hard_swish(x));
    CASE(GELU, x * vf_normal_cdf(x));
    CASE(GELU_TANH, gelu_tanh(x));
    CASE(ERF, error_function(x));
    case NK_UNARY_SIN:
      NK_EACH_ROW(row, block, 1) sinusoids(row.x[0].at, row.y.at, row.count, false);
      break;
    case NK_UNARY_COS:
      NK_EACH_ROW(row, block, 1) sinusoids(row.x[0].at, row.y.at, row.count, true);
      break;
    case NK_UNARY_RSQRT:
      NK_EACH_ROW(row, block, 1) reciprocal_roots(row.x[0].at, row.y.at, row.count);
      break;
  }
  return NK_STATUS_OK;
}

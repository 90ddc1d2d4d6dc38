// The activations that a float recurrent layer may choose from.
#ifndef NK_RECURRENT_ACTIVATION_H
#define NK_RECURRENT_ACTIVATION_H

#include "kernels_c/recurrent/params.h"
#include "kernels_c/simd/lanes.h"

NK_INLINE vf vf_clip(vf x, float limit) { return vf_clamp(x, vf_splat(-limit), vf_splat(limit)); }

NK_INLINE vf vf_activate(vf x, nk_recurrent_activation activation) {
  switch (activation) {
    case NK_RECURRENT_RELU:
      return vf_max(vf_splat(0.0f), x);
    case NK_RECURRENT_RELU1:
      return vf_clip(x, 1.0f);
    case NK_RECURRENT_RELU6:
      return vf_clamp(x, vf_splat(0.0f), vf_splat(6.0f));
    case NK_RECURRENT_TANH:
      return vf_tanh(x);
    case NK_RECURRENT_LOGISTIC:
      return vf_logistic(x);
    default:
      return x;
  }
}

#endif

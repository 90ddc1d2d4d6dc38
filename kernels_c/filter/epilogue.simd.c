#include "kernels_c/filter/epilogue.h"

// What a loop does besides converting. Float32 sums with an activation choose it for each vector.
typedef enum { PLAIN, ADDS, ACTIVATES } extras;

NK_INLINE vf activate(vf x, nk_activation activation, vf slopes) {
  if (activation == NK_ACTIVATION_PRELU) return vf_select(x >= 0.0f, x, x * slopes);
  if (activation == NK_ACTIVATION_HARD_SWISH) return vf_hard_swish(x);
  return x * vf_logistic(x);
}

// Finishes `n` channels, from `channel`, of every waiting pixel.
NK_INLINE void finish_vector(const nk_sink* sink, int64_t channel, int n, nk_format format,
                             extras extra) {
  const nk_epilogue e = *sink->epilogue;
  const bool quantized = format > NK_FORMAT_INT32;
  const bool adds = extra == ADDS || (extra == ACTIVATES && sink->residual != NULL);
  const bool scaled = quantized || (extra == ACTIVATES && sink->scales != NULL);
  const vf scales = scaled ? vf_read(sink->scales + channel, n) : vf_splat(1);
  const int added = (int)nk_max(nk_min(sink->residual_channels - channel, n), 0);
  const int64_t stride = sink->stride, output_stride = sink->output_stride;
  const int64_t residual_stride = sink->residual_stride;

  const char* sums = sink->sums + channel * 4;
  const char* residual = adds ? sink->residual + channel * (quantized ? 1 : 4) : NULL;
  char* output = sink->output + channel * nk_format_size(format);
  _Pragma("GCC unroll 2") for (int64_t left = sink->waiting; left > 0; left--) {
    vf x = vf_load((const float*)sums);
    if (quantized) x = vf_clamp(vf_from_vi((vi)x) * scales, vf_splat(e.low), vf_splat(e.high));
    if (adds && quantized) {
      const vi steps = vi_read_i8((const int8_t*)residual, n) - e.residual.zero_point;
      x = vf_whole(x) * e.residual.result_scale + vf_from_vi(steps) * e.residual.scale;
    } else if (adds) {
      x += vf_read((const float*)residual, added);
    }
    if (adds) x = vf_clamp(x, vf_splat(e.residual.low), vf_splat(e.residual.high));
    if (extra == ACTIVATES) x = activate(x, e.activation, scales);
    if (format == NK_FORMAT_CENTERED) x = vf_whole(x);
    if (format == NK_FORMAT_INT8 || format == NK_FORMAT_OPERAND) {
      nk_store_steps(output, vi_round(x), n, format, e.zero_point);
    } else {
      vf_write((float*)output, x, n);
    }
    sums += stride;
    output += output_stride;
    if (adds) residual += residual_stride;
  }
}

NK_INLINE void finish(const nk_sink* sink, nk_format format, extras extra) {
  NK_EACH_VECTOR(0, sink->channels, finish_vector(sink, i, n, format, extra));
}

void nk_sink_flush(nk_sink* sink) {
  const nk_format format = sink->epilogue->format;
  if (sink->epilogue->activation != NK_ACTIVATION_NONE) {
    finish(sink, NK_FORMAT_FLOAT32, ACTIVATES);
  } else if (sink->residual != NULL) {
    if (format == NK_FORMAT_FLOAT32) finish(sink, NK_FORMAT_FLOAT32, ADDS);
    if (format == NK_FORMAT_INT8) finish(sink, NK_FORMAT_INT8, ADDS);
  } else {
    if (format <= NK_FORMAT_INT32) finish(sink, NK_FORMAT_INT32, PLAIN);
    if (format == NK_FORMAT_INT8) finish(sink, NK_FORMAT_INT8, PLAIN);
    if (format == NK_FORMAT_OPERAND) finish(sink, NK_FORMAT_OPERAND, PLAIN);
    if (format == NK_FORMAT_CENTERED) finish(sink, NK_FORMAT_CENTERED, PLAIN);
  }
  if (sink->residual != NULL) sink->residual += sink->waiting * sink->residual_stride;
  sink->output += sink->waiting * sink->output_stride;
  sink->waiting = 0;
}

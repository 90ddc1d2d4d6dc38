// The end of every product with a filter: requantise, add a residual, convert and store.
//
// A kernel hands its sums to a sink, a few pixels at a time and in order. Where nothing is left to
// do to them the sink has them written straight to the output. Otherwise they wait in its buffer,
// which keeps the many kinds of epilogue out of the many shapes of register tile.
#ifndef NK_FILTER_EPILOGUE_H
#define NK_FILTER_EPILOGUE_H

#include <stdalign.h>

#include "kernels_c/filter/formats.h"

enum { NK_ARG_INPUT, NK_ARG_FILTER, NK_ARG_SCALES, NK_ARG_RESIDUAL, NK_ARG_OUTPUT };

// No register tile has more pixels, and no sink more channels.
enum { NK_TILE_PIXELS = 8, NK_SINK_CHANNELS = 128 };

// Evenly spaced pixels of the output, and some of their channels.
typedef struct {
  int64_t y, x, pixel_step;
  int64_t first_channel, channels;
  int64_t output_offset;  // Of the first channel within a pixel.
} nk_span;

typedef struct {
  const nk_epilogue* epilogue;
  const float* scales;
  char* output;
  const char* residual;
  int64_t output_stride, residual_stride;
  int64_t channels, residual_channels;
  bool direct;
  int64_t stride;  // Between the pixels that `nk_sink_take` gives room for.
  int64_t waiting;
  alignas(64) char sums[NK_TILE_PIXELS * NK_SINK_CHANNELS * sizeof(float)];
} nk_sink;

NK_INLINE void nk_sink_open(nk_sink* sink, const nk_epilogue* e, void* const* args, nk_span span) {
  sink->epilogue = e;
  sink->scales = args[NK_ARG_SCALES];
  if (sink->scales != NULL) sink->scales += span.first_channel;
  sink->output = args[NK_ARG_OUTPUT];
  sink->output += nk_offset(e->strides, span.y, span.x) + span.output_offset;
  sink->output_stride = e->strides.pixel_stride * span.pixel_step;
  sink->residual = args[NK_ARG_RESIDUAL];
  if (sink->residual != NULL) {
    sink->residual += nk_offset(e->residual.strides, span.y, span.x) +
                      span.first_channel * (e->format == NK_FORMAT_FLOAT32 ? sizeof(float) : 1);
  }
  sink->residual_stride = e->residual.strides.pixel_stride * span.pixel_step;
  sink->channels = span.channels;
  sink->residual_channels = e->residual.channels - span.first_channel;
  sink->direct =
      e->format <= NK_FORMAT_INT32 && sink->residual == NULL && span.channels % NK_LANES == 0;
  sink->stride = sink->direct ? sink->output_stride : nk_whole_vectors(span.channels) * 4;
  sink->waiting = 0;
}

NK_INLINE vf nk_requantize(vi sums, vf scales, vf low, vf high) {
  return vf_clamp(vf_from_vi(sums) * scales, low, high);
}

// Finishes `n` channels, from `channel`, of every waiting pixel.
NK_INLINE void nk_finish_vector(const nk_sink* sink, int64_t channel, int n, nk_format format,
                                bool adds) {
  const nk_epilogue* e = sink->epilogue;
  const bool quantized = format > NK_FORMAT_INT32;
  const nk_residual add = e->residual;
  const vf low = vf_splat(e->low), high = vf_splat(e->high);
  const vf scales = quantized ? vf_load_n(sink->scales + channel, n) : vf_splat(1);
  const int32_t zero_point = e->zero_point;
  const int added = (int)nk_max(nk_min(sink->residual_channels - channel, n), 0);
  const int64_t stride = sink->stride, output_stride = sink->output_stride;
  const int64_t residual_stride = sink->residual_stride;

  const char* sums = sink->sums + channel * 4;
  const char* residual = adds ? sink->residual + channel * (quantized ? 1 : 4) : NULL;
  char* output = sink->output + channel * nk_format_size(format);
  _Pragma("GCC unroll 2") for (int64_t left = sink->waiting; left > 0; left--) {
    vf x = vf_load((const float*)sums);
    if (quantized) x = nk_requantize((vi)x, scales, low, high);
    if (adds && quantized) {
      const vi steps = vi_load_i8_n((const int8_t*)residual, n) - add.zero_point;
      x = vf_from_vi(vi_round(x)) * add.result_scale + vf_from_vi(steps) * add.scale;
    } else if (adds) {
      x += added == NK_LANES ? vf_load((const float*)residual)
                             : vf_load_n((const float*)residual, added);
    }
    if (adds) x = vf_clamp(x, vf_splat(add.low), vf_splat(add.high));
    if (quantized) {
      nk_store_steps(output, vi_round(x), n, format, zero_point);
    } else {
      vf_store_n((float*)output, x, n);
    }
    sums += stride;
    output += output_stride;
    if (adds) residual += residual_stride;
  }
}

NK_INLINE void nk_finish_as(const nk_sink* sink, nk_format format, bool adds) {
  int64_t channel = 0;
  for (; channel + NK_LANES <= sink->channels; channel += NK_LANES) {
    nk_finish_vector(sink, channel, NK_LANES, format, adds);
  }
  const int rest = (int)(sink->channels % NK_LANES);
  if (rest > 0) nk_finish_vector(sink, channel, rest, format, adds);
}

// A residual goes only with FLOAT32 and INT8, and an int8 one has every channel.
__attribute__((noinline)) static void nk_sink_flush(nk_sink* sink) {
  const nk_format format = sink->epilogue->format;
  if (sink->residual != NULL) {
    if (format == NK_FORMAT_FLOAT32) nk_finish_as(sink, NK_FORMAT_FLOAT32, true);
    if (format == NK_FORMAT_INT8) nk_finish_as(sink, NK_FORMAT_INT8, true);
    sink->residual += sink->waiting * sink->residual_stride;
  } else {
    if (format <= NK_FORMAT_INT32) nk_finish_as(sink, NK_FORMAT_INT32, false);
    if (format == NK_FORMAT_INT8) nk_finish_as(sink, NK_FORMAT_INT8, false);
    if (format == NK_FORMAT_OPERAND) nk_finish_as(sink, NK_FORMAT_OPERAND, false);
    if (format == NK_FORMAT_CENTERED) nk_finish_as(sink, NK_FORMAT_CENTERED, false);
  }
  sink->output += sink->waiting * sink->output_stride;
  sink->waiting = 0;
}

// Room for the sums of the next pixels, in whole vectors. Float32 sums must come clamped.
NK_INLINE char* nk_sink_take(nk_sink* sink, int64_t pixels) {
  if (sink->direct) return (sink->output += pixels * sink->stride) - pixels * sink->stride;
  if ((sink->waiting + pixels) * sink->stride > (int64_t)sizeof sink->sums) nk_sink_flush(sink);
  return sink->sums + ((sink->waiting += pixels) - pixels) * sink->stride;
}

NK_INLINE void nk_sink_close(nk_sink* sink) {
  if (sink->waiting > 0) nk_sink_flush(sink);
}

// The size of the next of the fewest, and most equal, parts of at most `most` that cover `left`.
// Only the last few are cut short, which spares a division for the others.
NK_INLINE int64_t nk_next_part(int64_t left, int64_t most) {
  if (left > 2 * most) return most;
  return left > most ? (left + 1) / 2 : left;
}

#endif

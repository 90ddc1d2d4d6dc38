// The epilogue of every product: requantise or dequantise, add a residual, activate, convert and
// store.
//
// A kernel hands its sums to a sink, a few pixels at a time and in order. Where nothing is left to
// do to them the sink has them written straight to the output. Otherwise they wait in its buffer,
// which keeps the many kinds of epilogue out of the many shapes of register tile.
#ifndef NK_GEMM_EPILOGUE_H
#define NK_GEMM_EPILOGUE_H

#include <stdalign.h>

#include "kernels_c/gemm/formats.h"

enum { NK_ARG_INPUT, NK_ARG_FILTER, NK_ARG_SCALES, NK_ARG_RESIDUAL, NK_ARG_OUTPUT };
enum { NK_ARG_IM2COL = NK_ARG_OUTPUT + 1, NK_ARG_ROW_SCALES, NK_ARG_WEIGHT_SUMS, NK_ARG_BIAS };

// No register tile has more pixels, and no sink more channels.
enum { NK_MAX_MR = 8, NK_SINK_CHANNELS = 128 };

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
  // Set only for an epilogue that dequantises. The bias may be NULL.
  const nk_row_scale* row_scales;
  const int32_t* weight_sums;
  const float* bias;
  const int32_t* addends;  // Or NULL. AMX's sums start at zero, and get each channel's bias here.
  bool direct;
  int64_t stride;  // Between the pixels that `nk_sink_take` gives room for.
  int64_t waiting;
  alignas(64) char sums[NK_MAX_MR * NK_SINK_CHANNELS * sizeof(float)];
} nk_sink;

// Has sums wait in the buffer, whatever is left to do to them.
NK_INLINE void nk_sink_buffer(nk_sink* sink) {
  sink->direct = false;
  sink->stride = nk_whole_vectors(sink->channels) * 4;
}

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
  sink->addends = NULL;
  sink->direct = true;
  sink->stride = sink->output_stride;
  const bool finished = e->format <= NK_FORMAT_INT32 && e->activation == NK_ACTIVATION_NONE;
  if (!finished || sink->residual != NULL || span.channels % NK_LANES != 0) nk_sink_buffer(sink);
  sink->waiting = 0;
  if (e->dequantizes) {
    sink->row_scales = args[NK_ARG_ROW_SCALES];
    if (!e->shares_scale) sink->row_scales += span.y + span.x;
    sink->weight_sums = (const int32_t*)args[NK_ARG_WEIGHT_SUMS] + span.first_channel;
    sink->bias = args[NK_ARG_BIAS] ? (const float*)args[NK_ARG_BIAS] + span.first_channel : NULL;
    nk_sink_buffer(sink);
  }
}

// Writes the next pixels, at least one, whose sums it may overwrite.
#define nk_sink_finish NK_FOR_THIS_ISA(nk_sink_finish)
void nk_sink_finish(nk_sink* sink, char* sums, int64_t pixels);

NK_INLINE void nk_sink_flush(nk_sink* sink) {
  nk_sink_finish(sink, sink->sums, sink->waiting);
  sink->waiting = 0;
}

// Room for the sums of the next pixels, in whole vectors. Float32 sums must come clamped.
NK_INLINE char* nk_sink_take(nk_sink* sink, int64_t pixels) {
  if (sink->direct) return (sink->output += pixels * sink->stride) - pixels * sink->stride;
  if ((sink->waiting + pixels) * sink->stride > (int64_t)sizeof sink->sums) nk_sink_flush(sink);
  if (sink->residual != NULL && sink->epilogue->format == NK_FORMAT_FLOAT32) {
    // The epilogue is too short to hide a fetch of its own, but the products before it are not.
    const char* residual = sink->residual + sink->waiting * sink->residual_stride;
    for (int64_t i = 0; i < pixels; i++, residual += sink->residual_stride) {
      for (int64_t at = 0; at < sink->stride; at += 64) __builtin_prefetch(residual + at);
    }
  }
  return sink->sums + ((sink->waiting += pixels) - pixels) * sink->stride;
}

NK_INLINE void nk_sink_close(nk_sink* sink) {
  if (sink->waiting > 0) nk_sink_flush(sink);
}

// The size of the next part of `left`. The last two parts are made equal, so that neither is tiny.
NK_INLINE int64_t nk_next_part(int64_t left, int64_t max_size) {
  if (left > 2 * max_size) return max_size;
  return left > max_size ? (left + 1) / 2 : left;
}

#endif

#include "kernels_c/gemm/epilogue.h"

// A pass down the waiting pixels takes this many vectors of each: a cache line of float32.
enum { COLUMN = NK_LANES == 8 ? 2 : 1, MAY_HAVE_ADDENDS = NK_LANES == 16 };

// What a loop is compiled for.
typedef struct {
  nk_format format;
  bool adds;
  nk_activation activation;
} variant;

NK_INLINE bool is_quantized(variant as) { return as.format > NK_FORMAT_INT32; }

NK_INLINE vf activate(vf x, nk_activation activation, vf slopes) {
  if (activation == NK_ACTIVATION_PRELU) return vf_select(x >= 0.0f, x, x * slopes);
  if (activation == NK_ACTIVATION_HARD_SWISH) return vf_hard_swish(x);
  return activation == NK_ACTIVATION_SWISH ? x * vf_logistic(x) : x;
}

// A quantised result is in steps, and not yet rounded. `added` channels have a residual.
NK_INLINE vf result_of(vf x, vf scales, const void* residual, int added, const nk_epilogue* e,
                       variant as) {
  const nk_residual* r = &e->residual;
  if (is_quantized(as)) {
    x = vf_clamp(vf_from_vi((vi)x) * scales, vf_splat(e->low), vf_splat(e->high));
    if (!as.adds) return x;
    const vi steps = vi_read_i8(residual, added) - r->zero_point;
    x = vf_whole(x) * r->result_scale + vf_from_vi(steps) * r->scale;
  } else if (as.adds) {
    x += vf_read(residual, added);
  }
  if (as.adds) x = vf_clamp(x, vf_splat(r->low), vf_splat(r->high));
  return activate(x, as.activation, scales);
}

NK_INLINE void store(char* to, const vf* x, int vectors, int n, int32_t zero_point,
                     nk_format format) {
  const bool packs = format == NK_FORMAT_INT8 || format == NK_FORMAT_OPERAND;
#if defined(NK_BUILD_AVX2)
  if (packs && vectors == 2) {
    const __m256i mixed = _mm256_packs_epi32((__m256i)vi_round(x[0]), (__m256i)vi_round(x[1]));
    __m256i words = _mm256_permute4x64_epi64(mixed, _MM_SHUFFLE(3, 1, 2, 0));
    if (format == NK_FORMAT_OPERAND && NK_DOT_DEPTH == 2) {
      _mm256_storeu_si256((__m256i*)to, words);
      return;
    }
    words = _mm256_add_epi16(words, _mm256_set1_epi16((int16_t)zero_point));
    const __m128i high = _mm256_extracti128_si256(words, 1);
    const __m128i offset = _mm_set1_epi8((char)(format == NK_FORMAT_OPERAND ? NK_BYTE_OFFSET : 0));
    _mm_storeu_si128((__m128i*)to, _mm_packs_epi16(_mm256_castsi256_si128(words), high) ^ offset);
    return;
  }
#endif
  NK_UNROLL for (int v = 0; v < vectors; v++, to += NK_LANES * nk_format_size(format)) {
    if (packs) nk_store_steps(to, vi_round(x[v]), n, format, zero_point);
    if (!packs) vf_write((float*)to, format == NK_FORMAT_CENTERED ? vf_whole(x[v]) : x[v], n);
  }
}

// What the loops read of a sink, in a copy that no store to the output can change.
typedef struct {
  const float* scales;
  const int32_t* addends;
  const char *sums, *residual;
  char* output;
  int64_t stride, residual_stride, output_stride, waiting;
} pending;

// Finishes `vectors` times `n` channels, from `channel`, of every waiting pixel.
NK_INLINE void finish_column(const pending* sink, const nk_epilogue* e, int64_t channel,
                             int vectors, int n, int added, variant as) {
  const bool scaled = is_quantized(as) || as.activation == NK_ACTIVATION_PRELU;
  const int64_t residual_size = is_quantized(as) ? 1 : 4;
  const bool has_addends = MAY_HAVE_ADDENDS && as.format != NK_FORMAT_FLOAT32;
  vf scales[COLUMN] = {0};
  vi addends[COLUMN] = {0};
  NK_UNROLL for (int v = 0; v < vectors; v++) {
    if (scaled) scales[v] = vf_read(sink->scales + channel + v * NK_LANES, n);
    if (has_addends && sink->addends) addends[v] = vi_load(sink->addends + channel + v * NK_LANES);
  }
  const int64_t stride = sink->stride, output_stride = sink->output_stride;
  const int64_t residual_stride = sink->residual_stride;
  const char* sums = sink->sums + channel * 4;
  const char* residual = as.adds ? sink->residual + channel * residual_size : NULL;
  char* output = sink->output + channel * nk_format_size(as.format);
  int64_t left = sink->waiting;
  do {
    vf x[COLUMN];
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      const char* other = as.adds ? residual + v * NK_LANES * residual_size : NULL;
      const vf sum = (vf)vi_add(vi_load((const int32_t*)sums + v * NK_LANES), addends[v]);
      x[v] = result_of(sum, scales[v], other, added, e, as);
    }
    store(output, x, vectors, n, e->zero_point, as.format);
    if (as.adds) residual += residual_stride;
    sums += stride, output += output_stride;
  } while (--left > 0);
}

NK_INLINE void finish(const nk_sink* from, const char* sums, int64_t pixels, variant as) {
  const nk_epilogue unaliased = *from->epilogue;
  const pending copy = {from->scales,          from->addends,       sums,
                        from->residual,        from->output,        from->stride,
                        from->residual_stride, from->output_stride, pixels};
  const pending* sink = &copy;
  const int64_t channels = from->channels;
  const int64_t whole = as.adds ? nk_min(channels, from->residual_channels) : channels;
  int64_t channel = 0;
  for (; channel + COLUMN * NK_LANES <= whole; channel += COLUMN * NK_LANES) {
    finish_column(sink, &unaliased, channel, COLUMN, NK_LANES, NK_LANES, as);
  }
  if (COLUMN > 1 && channel + NK_LANES <= whole) {
    finish_column(sink, &unaliased, channel, 1, NK_LANES, NK_LANES, as);
    channel += NK_LANES;
  }
  for (; channel < channels; channel += NK_LANES) {
    const int n = (int)nk_min(channels - channel, NK_LANES);
    const int added = (int)nk_max(nk_min(whole - channel, n), 0);
    finish_column(sink, &unaliased, channel, 1, n, added, as);
  }
}

NK_INLINE void finish_with_any_residual(const nk_sink* sink, const char* sums, int64_t pixels,
                                        nk_format format, nk_activation activation) {
  if (sink->residual != NULL) {
    finish(sink, sums, pixels, (variant){format, true, activation});
  } else {
    finish(sink, sums, pixels, (variant){format, false, activation});
  }
}

// Writes int32 sums as clamped floats, in rows that are `stride` apart.
static void dequantize(nk_sink* sink, const char* from, int64_t count, char* to, int64_t stride) {
  const vf low = vf_splat(sink->epilogue->low), high = vf_splat(sink->epilogue->high);
  const nk_row_scale* rows = sink->row_scales;
  const int64_t sums_stride = sink->stride;
  const int64_t step = !sink->epilogue->shares_scale;
  NK_EACH_VECTOR(0, sink->channels, {
    const nk_wrapping weight_sums = (nk_wrapping)vi_read(sink->weight_sums + i, n);
    const vf scales = vf_read(sink->scales + i, n);
    const vf bias = sink->bias ? vf_read(sink->bias + i, n) : vf_splat(0);
    const vi addends = MAY_HAVE_ADDENDS && sink->addends ? vi_load(sink->addends + i) : (vi){0};
    for (int64_t row = 0; row < count; row++) {
      const vi sums = vi_add(vi_load((const int32_t*)(from + row * sums_stride) + i), addends);
      const nk_row_scale own = rows[row * step];
      const vi exact = vi_sub(sums, (vi)(weight_sums * (uint32_t)own.zero_point));
      const vf real = vf_from_vi(exact) * (own.scale * scales) + bias;
      vf_write((float*)(to + row * stride) + i, vf_clamp(real, low, high), n);
    }
  });
  sink->row_scales += count * step;
}

static void finish_floats(nk_sink* sink, char* sums, int64_t pixels) {
  if (sink->epilogue->dequantizes) {
    if (sink->residual == NULL && sink->epilogue->activation == NK_ACTIVATION_NONE) {
      dequantize(sink, sums, pixels, sink->output, sink->output_stride);
      return;
    }
    dequantize(sink, sums, pixels, sums, sink->stride);
  }
  switch (sink->epilogue->activation) {
#define CASE(name)                                                         \
  case name:                                                               \
    finish_with_any_residual(sink, sums, pixels, NK_FORMAT_FLOAT32, name); \
    break
    CASE(NK_ACTIVATION_NONE);
    CASE(NK_ACTIVATION_PRELU);
    CASE(NK_ACTIVATION_HARD_SWISH);
    CASE(NK_ACTIVATION_SWISH);
#undef CASE
  }
}

void nk_sink_finish(nk_sink* sink, char* sums, int64_t pixels) {
  switch (sink->epilogue->format) {
#define CASE(name)                                         \
  case name:                                               \
    finish(sink, sums, pixels, (variant){.format = name}); \
    break
    CASE(NK_FORMAT_INT32);
    CASE(NK_FORMAT_OPERAND);
    CASE(NK_FORMAT_CENTERED);
#undef CASE
    case NK_FORMAT_INT8:
      finish_with_any_residual(sink, sums, pixels, NK_FORMAT_INT8, NK_ACTIVATION_NONE);
      break;
    case NK_FORMAT_FLOAT32:
      finish_floats(sink, sums, pixels);
      break;
  }
  if (sink->residual != NULL) sink->residual += pixels * sink->residual_stride;
  sink->output += pixels * sink->output_stride;
}

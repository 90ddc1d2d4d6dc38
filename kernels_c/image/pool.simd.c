#include <math.h>

#include "kernels_c/image/params.h"
#include "kernels_c/simd/lanes.h"

typedef enum { AVERAGE_F32, MAX_F32, L2_F32, AVERAGE_I8, MAX_I8 } pooling;

enum { MAX_VECTORS = 4 };  // Independent accumulators, which hide the latency of each tap.

// The part of a window that lies in the image. Strides are in bytes.
typedef struct {
  const char* corner;
  int64_t height, width;
  int64_t row_stride, pixel_stride;
} window;

NK_INLINE const void* tap(window w, int64_t y, int64_t x, int64_t offset) {
  return w.corner + y * w.row_stride + x * w.pixel_stride + offset;
}

NK_INLINE vf combine(pooling kind, vf total, vf x) {
  return kind == MAX_F32 ? vf_max(x, total) : total + x;
}

// `count` vectors of `lanes` channels each. Summing by rows keeps a large window's error small.
NK_INLINE void pool_f32(pooling kind, const nk_pool_params* p, window w, float* output, int count,
                        int lanes) {
  vf total[MAX_VECTORS], row[MAX_VECTORS];
  const vf nothing = vf_splat(kind == MAX_F32 ? -INFINITY : -0.0f);
  NK_UNROLL for (int v = 0; v < count; v++) total[v] = nothing;
  for (int64_t y = 0; y < w.height; y++) {
    NK_UNROLL for (int v = 0; v < count; v++) row[v] = kind == MAX_F32 ? total[v] : nothing;
    for (int64_t x = 0; x < w.width; x++) {
      NK_UNROLL for (int v = 0; v < count; v++) {
        const vf seen = vf_read(tap(w, y, x, v * (int)sizeof(vf)), lanes);
        row[v] = combine(kind, row[v], kind == L2_F32 ? seen * seen : seen);
      }
    }
    NK_UNROLL for (int v = 0; v < count; v++) {
      total[v] = kind == MAX_F32 ? row[v] : total[v] + row[v];
    }
  }
  NK_UNROLL for (int v = 0; v < count; v++) {
    vf result = kind == MAX_F32 ? total[v] : total[v] / (float)(w.height * w.width);
    result =
        vf_clamp(kind == L2_F32 ? vf_sqrt(result) : result, vf_splat(p->low), vf_splat(p->high));
    vf_write(output + v * NK_LANES, result, lanes);
  }
}

// Exactly `sum / area`, rounded half away from zero. The float quotient is off by at most 1.
NK_INLINE vi divide(vi sum, int32_t area) {
  const vi sign = sum >> 31;
  const vi dividend = (sum ^ sign) - sign + area / 2;
  vi quotient = __builtin_convertvector(vf_from_vi(dividend) * (1.0f / (float)area), vi);
  const vi remainder = dividend - quotient * area;
  quotient += (remainder < 0) - (remainder >= area);
  return (quotient ^ sign) - sign;
}

NK_INLINE void average_i8(const nk_pool_params* p, window w, int8_t* output, int count, int lanes) {
  const int32_t area = (int32_t)(w.height * w.width), bias = p->image.rounding_bias;
  vi sum[MAX_VECTORS];
  NK_UNROLL for (int v = 0; v < count; v++) sum[v] = vi_splat(bias * area);
  for (int64_t y = 0; y < w.height; y++) {
    for (int64_t x = 0; x < w.width; x++) {
      NK_UNROLL for (int v = 0; v < count; v++) {
        sum[v] += vi_read_i8(tap(w, y, x, v * NK_LANES), lanes);
      }
    }
  }
  const vi low = vi_splat((int32_t)p->low), high = vi_splat((int32_t)p->high);
  NK_UNROLL for (int v = 0; v < count; v++) {
    const vi mean = divide(sum[v], area) - bias;
    vi_write_i8(output + v * NK_LANES, vi_min(vi_max(mean, low), high), lanes);
  }
}

// Maxima need no widening. Sixteen bytes suit the few channels that pooled int8 images have.
typedef int8_t bytes __attribute__((vector_size(16)));
typedef int64_t words __attribute__((vector_size(16)));

NK_INLINE bytes load_bytes(const void* from, int lanes) {
  bytes x;
  int64_t word = 0;
  memcpy(lanes == sizeof x ? (void*)&x : (void*)&word, from, lanes);
  return lanes == sizeof x ? x : (bytes)(words){word, 0};
}

NK_INLINE bytes max_bytes(bytes a, bytes b) {
#if defined(NK_BUILD_AVX2) || defined(NK_BUILD_AVX512)
  return (bytes)_mm_max_epi8((__m128i)a, (__m128i)b);
#elif defined(NK_BUILD_NEON)
  return vmaxq_s8(a, b);
#else
  return (a & (a > b)) | (b & ~(a > b));
#endif
}

NK_INLINE void max_i8(const nk_pool_params* p, window w, int8_t* output, int count, int lanes) {
  bytes best[MAX_VECTORS];
  NK_UNROLL for (int v = 0; v < count; v++) best[v] = (bytes){0} + (int8_t)p->low;
  for (int64_t y = 0; y < w.height; y++) {
    for (int64_t x = 0; x < w.width; x++) {
      NK_UNROLL for (int v = 0; v < count; v++) {
        best[v] = max_bytes(best[v], load_bytes(tap(w, y, x, v * lanes), lanes));
      }
    }
  }
  NK_UNROLL for (int v = 0; v < count; v++) {
    const bytes result = ~max_bytes(~best[v], ~((bytes){0} + (int8_t)p->high));
    memcpy(output + v * lanes, &result, lanes);
  }
}

NK_INLINE int element_size(pooling kind) { return kind == AVERAGE_I8 || kind == MAX_I8 ? 1 : 4; }

NK_INLINE void pool_vectors(pooling kind, const nk_pool_params* p, window w, char* output,
                            int64_t channel, int count, int lanes) {
  w.corner += channel * element_size(kind);
  output += channel * element_size(kind);
  if (kind == MAX_I8) {
    max_i8(p, w, (int8_t*)output, count, lanes);
  } else if (kind == AVERAGE_I8) {
    average_i8(p, w, (int8_t*)output, count, lanes);
  } else {
    pool_f32(kind, p, w, (float*)output, count, lanes);
  }
}

// A remainder of the channels is taken as a whole vector that overlaps the one before it.
NK_INLINE void pool_pixel(pooling kind, const nk_pool_params* p, window w, char* output,
                          int64_t channels) {
  const int lanes = kind == MAX_I8 ? (int)sizeof(bytes) : NK_LANES;
  int64_t c = 0;
  if (channels >= lanes) {
    for (; c + MAX_VECTORS * lanes <= channels; c += MAX_VECTORS * lanes) {
      pool_vectors(kind, p, w, output, c, MAX_VECTORS, lanes);
    }
    if (c + 2 * lanes <= channels) {
      pool_vectors(kind, p, w, output, c, 2, lanes);
      c += 2 * lanes;
    }
    for (; c < channels; c += lanes) {
      pool_vectors(kind, p, w, output, nk_min(c, channels - lanes), 1, lanes);
    }
  } else if (kind != MAX_I8) {
    pool_vectors(kind, p, w, output, 0, 1, (int)channels);
  } else if (channels >= 8) {
    for (; c < channels; c += 8) pool_vectors(kind, p, w, output, nk_min(c, channels - 8), 1, 8);
  } else {
    for (; c < channels; c++) pool_vectors(kind, p, w, output, c, 1, 1);
  }
}

NK_INLINE window square(window w, int size) {
  w.height = w.width = size;
  return w;
}

NK_INLINE nk_status pool(pooling kind, nk_pool_params p, void* const* args, nk_range range) {
  const int64_t pixel = p.image.channels * element_size(kind), line = p.image.width * pixel;
  const int64_t first = range.channel_begin * element_size(kind);
  const int64_t channels = range.channel_end - range.channel_begin;
  char* output = (char*)args[1] + range.row_begin * p.image.output_width * pixel + first;
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const int64_t y = row % p.image.output_height * p.rows.stride - p.rows.before;
    const int64_t top = nk_max(y, 0), bottom = nk_min(y + p.rows.size, p.image.height);
    const int64_t image = row / p.image.output_height;
    const char* input = (const char*)args[0] + (image * p.image.height + top) * line + first;
    for (int64_t column = 0; column < p.image.output_width; column++, output += pixel) {
      const int64_t x = column * p.columns.stride - p.columns.before;
      const int64_t left = nk_max(x, 0), right = nk_min(x + p.columns.size, p.image.width);
      const window w = {input + left * pixel, bottom - top, right - left, line, pixel};
      // The usual sizes become constants, which unrolls their loops.
      if (kind != L2_F32 && w.height == 2 && w.width == 2) {
        pool_pixel(kind, &p, square(w, 2), output, channels);
      } else if (kind != L2_F32 && w.height == 3 && w.width == 3) {
        pool_pixel(kind, &p, square(w, 3), output, channels);
      } else {
        pool_pixel(kind, &p, w, output, channels);
      }
    }
  }
  return NK_STATUS_OK;
}

#define POOL_KERNEL(name, kind, tile_channels) \
  NK_TILED_KERNEL(name, nk_pool_params, 1, tile_channels) { return pool(kind, *p, args, range); }

POOL_KERNEL(average_pool_f32, AVERAGE_F32, 32)
POOL_KERNEL(max_pool_f32, MAX_F32, 32)
POOL_KERNEL(l2_pool_f32, L2_F32, 32)
POOL_KERNEL(average_pool_i8, AVERAGE_I8, 64)
POOL_KERNEL(max_pool_i8, MAX_I8, 64)

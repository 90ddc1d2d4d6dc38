// The next state first serves as the window: each filter's features from the oldest to the newest.
// A unit's filters lie together, so that its sum is one dot product with their weights.
#include "kernels_c/recurrent/activation.h"
#include "kernels_c/recurrent/fixed_point.h"

// One row's part of the work.
typedef struct {
  int64_t first_filter, filters;  // Counted through all rows.
  int64_t element_size;
  char* elements;
} window;

// Copies the older features, and leaves each filter's last place for the caller to fill.
NK_INLINE window open_window(const nk_svdf_params* p, void* const* args, nk_range range,
                             int64_t row, int64_t element_size) {
  const int64_t first = (row * p->units + range.channel_begin) * p->rank;
  const int64_t filters = (range.channel_end - range.channel_begin) * p->rank;
  const int64_t offset = first * p->memory * element_size;
  const char* older = (const char*)args[3] + offset + (p->keeps_oldest ? element_size : 0);
  char* elements = (char*)args[4] + offset;
  memcpy(elements, older, (size_t)((filters * p->memory - 1) * element_size));
  return (window){first, filters, element_size, elements};
}

NK_INLINE void close_window(const nk_svdf_params* p, window w) {
  if (p->keeps_oldest) return;
  const size_t size = (size_t)w.element_size;
  memmove(w.elements, w.elements + size, (size_t)(w.filters * p->memory - 1) * size);
  for (int64_t f = 1; f <= w.filters; f++) {
    memset(w.elements + (f * p->memory - 1) * w.element_size, 0, size);
  }
}

NK_TILED_KERNEL(svdf_f32, nk_svdf_params, 1, NK_LANES) {
  const int64_t memory = p->memory, span = p->rank * memory;
  const float* bias = args[2];
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const window w = open_window(p, args, range, row, sizeof(float));
    const float* newest = (const float*)args[0] + w.first_filter;
    float* features = (float*)w.elements;
    for (int64_t f = 0; f < w.filters; f++) features[(f + 1) * memory - 1] = newest[f];

    float* output = (float*)args[5] + row * p->units;
    for (int64_t unit = range.channel_begin; unit < range.channel_end; unit++, features += span) {
      const float* weights = (const float*)args[1] + unit * span;
      vf sums = {0};
      NK_EACH_VECTOR(0, span,
                     sums = vf_fma(vf_read(features + i, n), vf_read(weights + i, n), sums));
      output[unit] = vf_sum(sums) + (bias ? bias[unit] : 0.0f);
    }
    NK_EACH_VECTOR(range.channel_begin, range.channel_end,
                   vf_write(output + i, vf_activate(vf_read(output + i, n), p->activation), n));
    close_window(p, w);
  }
  return NK_STATUS_OK;
}

// Windows are short, so this goes in fixed-size pieces, each of which compiles to one instruction.
NK_INLINE uint32_t dot_i16(const int16_t* a, const int16_t* b, int64_t count) {
  enum { PIECE = 8 };
  uint32_t sum = 0;
  int64_t i = 0;
  for (; i + PIECE <= count; i += PIECE) {
    _Pragma("GCC unroll 1") for (int j = 0; j < PIECE; j++) sum += (uint32_t)(a[i + j] * b[i + j]);
  }
  for (; i < count; i++) sum += (uint32_t)(a[i] * b[i]);
  return sum;
}

NK_KERNEL(svdf_fixed, nk_svdf_params) {
  const int64_t memory = p->memory, span = p->rank * memory;
  const int32_t* bias = args[2];
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const window w = open_window(p, args, range, row, sizeof(int16_t));
    const int32_t* newest = (const int32_t*)args[0] + w.first_filter;
    int16_t* features = (int16_t*)w.elements;
    for (int64_t f = 0; f < w.filters; f++) features[(f + 1) * memory - 1] = (int16_t)newest[f];

    int8_t* output = (int8_t*)args[5] + row * p->units;
    for (int64_t first = range.channel_begin; first < range.channel_end; first += NK_CHUNK) {
      const int count = (int)nk_min(range.channel_end - first, NK_CHUNK);
      uint32_t sums[NK_CHUNK];
      for (int u = 0; u < count; u++, features += span) {
        sums[u] = dot_i16(features, (const int16_t*)args[1] + (first + u) * span, span);
        sums[u] += bias ? (uint32_t)bias[first + u] : 0;
      }
      nk_rescale_to_i8(output + first, sums, count, p->rescale, p->zero_point);
    }
    close_window(p, w);
  }
  return NK_STATUS_OK;
}

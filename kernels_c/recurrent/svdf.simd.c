#include "kernels_c/recurrent/activation.h"
#include "kernels_c/recurrent/fixed_point.h"

// Moves every feature of a row's filters one place towards the oldest. That leaves junk in each
// filter's last place, and without `keeps_oldest` in the one before it too.
NK_INLINE void age(const nk_svdf_params* p, void* const* args, nk_range range, int64_t row,
                   int64_t element_size) {
  const int64_t unit_size = p->rank * p->memory * element_size;
  const int64_t first = (row * p->units + range.channel_begin) * unit_size;
  const int64_t size = (range.channel_end - range.channel_begin) * unit_size - element_size;
  memcpy((char*)args[4] + first, (const char*)args[3] + first + element_size, (size_t)size);
}

// Fills the places that `age` left in one filter's state.
#define REMEMBER(p, state, feature)                                                  \
  do {                                                                               \
    (state)[(p)->memory - 1] = (p)->keeps_oldest ? (feature) : 0;                    \
    if (!(p)->keeps_oldest && (p)->memory > 1) (state)[(p)->memory - 2] = (feature); \
  } while (0)

static float weigh_f32(const nk_svdf_params* p, void* const* args, int64_t row, int64_t unit) {
  const int64_t older = p->memory - 1;
  vf sums = {0};
  float newest = 0.0f;
  for (int64_t filter = unit * p->rank; filter < (unit + 1) * p->rank; filter++) {
    const int64_t index = row * p->units * p->rank + filter;
    const float feature = ((const float*)args[0])[index];
    const float* weights = (const float*)args[1] + filter * p->memory;
    const float* past = (const float*)args[3] + index * p->memory + p->keeps_oldest;
    NK_EACH_VECTOR(0, older, sums = vf_fma(vf_read(past + i, n), vf_read(weights + i, n), sums));
    newest += feature * weights[older];
    REMEMBER(p, (float*)args[4] + index * p->memory, feature);
  }
  return vf_sum(sums) + newest;
}

NK_TILED_KERNEL(svdf_f32, nk_svdf_params, 1, NK_LANES) {
  const float* bias = args[2];
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    age(p, args, range, row, sizeof(float));
    float* output = (float*)args[5] + row * p->units;
    for (int64_t unit = range.channel_begin; unit < range.channel_end; unit++) {
      output[unit] = weigh_f32(p, args, row, unit) + (bias ? bias[unit] : 0.0f);
    }
    NK_EACH_VECTOR(range.channel_begin, range.channel_end,
                   vf_write(output + i, vf_activate(vf_read(output + i, n), p->activation), n));
  }
  return NK_STATUS_OK;
}

NK_INLINE uint32_t weigh_fixed(const nk_svdf_params* p, void* const* args, int64_t row,
                               int64_t unit) {
  const int64_t older = p->memory - 1;
  uint32_t sum = 0;
  for (int64_t filter = unit * p->rank; filter < (unit + 1) * p->rank; filter++) {
    const int64_t index = row * p->units * p->rank + filter;
    const int16_t feature = (int16_t)((const int32_t*)args[0])[index];
    const int16_t* weights = (const int16_t*)args[1] + filter * p->memory;
    const int16_t* past = (const int16_t*)args[3] + index * p->memory + p->keeps_oldest;
    for (int64_t t = 0; t < older; t++) sum += (uint32_t)(past[t] * weights[t]);
    sum += (uint32_t)(feature * weights[older]);
    REMEMBER(p, (int16_t*)args[4] + index * p->memory, feature);
  }
  return sum;
}

NK_KERNEL(svdf_fixed, nk_svdf_params) {
  const int32_t* bias = args[2];
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    age(p, args, range, row, sizeof(int16_t));
    int8_t* output = (int8_t*)args[5] + row * p->units;
    for (int64_t unit = range.channel_begin; unit < range.channel_end; unit++) {
      const uint32_t sum = weigh_fixed(p, args, row, unit) + (bias ? (uint32_t)bias[unit] : 0);
      output[unit] = (int8_t)nk_rescaled_within(sum, p->rescale, p->zero_point, INT8_MIN, INT8_MAX);
    }
  }
  return NK_STATUS_OK;
}

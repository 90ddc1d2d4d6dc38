// The float32 GEMM for so few outputs that most lanes of a register tile would be idle. Here the
// lanes go along the inputs, and are added up at the end.
#include "kernels_c/gemm/strips.h"

enum { SUMS = NK_MAX_MR };  // For the outputs of some pixels.

NK_INLINE void multiply_line(vf* sums, const char* const* inputs, int64_t offset, int n,
                             const float* line, const int outputs) {
  NK_UNROLL for (int i = 0; i < SUMS / outputs; i++) {
    vf input = vf_read((const float*)(inputs[i] + offset), n);
    if (outputs > 1) NK_KEEP_IN_REGISTER(input);
    NK_UNROLL for (int o = 0; o < outputs; o++) {
      sums[i * outputs + o] = vf_fma(input, vf_load(line + o * NK_LANES), sums[i * outputs + o]);
    }
  }
}

NK_INLINE void multiply(const nk_gemm_params* p, void* const* args, const nk_strip* s,
                        const int outputs) {
  enum { LINE = NK_LANES * NK_LANES, GROUP = NK_LANES < SUMS ? NK_LANES : SUMS };
  const int mr = SUMS / outputs;
  const vf low = vf_splat(p->epilogue.low), high = vf_splat(p->epilogue.high);
  nk_sink sink;
  const float* biases = (const float*)nk_open_panel(&sink, p, args, s, 0, p->outputs);
  for (int64_t first = 0; first < s->count; first += mr) {
    const int64_t pixels = nk_min(s->count - first, mr);
    const char* inputs[SUMS];  // The last pixel stands in for any that are missing.
    NK_UNROLL for (int i = 0; i < mr; i++) inputs[i] = s->inputs[first + nk_min(i, pixels - 1)];

    vf sums[SUMS];
    NK_UNROLL for (int i = 0; i < SUMS; i++) sums[i] = vf_splat(0);
    const float* line = biases + NK_LANES;
    for (int64_t row = 0; row < p->run_rows; row++) {
      for (int64_t column = 0; column < p->run_columns; column++) {
        const int64_t run = nk_offset(p->run_strides, row, column);
        NK_EACH_VECTOR(0, p->run_length, {
          multiply_line(sums, inputs, run + i * 4, n, line, outputs);
          line += LINE;
        });
      }
    }

    float results[SUMS + NK_LANES] = {0};
    NK_UNROLL for (int i = 0; i < SUMS; i += GROUP)
        vf_store(results + i, vf_totals(sums + i, GROUP));
    char* to = nk_sink_take(&sink, pixels);
    for (int64_t i = 0; i < pixels; i++, to += sink.stride) {
      vf_store((float*)to, vf_clamp(vf_load(results + i * outputs) + vf_load(biases), low, high));
    }
  }
  nk_sink_close(&sink);
}

static void multiply_strip(const nk_gemm_params* p, void* const* args, const nk_strip* s) {
  if (p->outputs == 1) {
    multiply(p, args, s, 1);
  } else {
    multiply(p, args, s, 2);
  }
}

NK_TILED_KERNEL(gemm_f32_thin, nk_gemm_params, NK_MAX_MR, NK_NR) {
  nk_each_strip(p, args, range, multiply_strip);
  return NK_STATUS_OK;
}

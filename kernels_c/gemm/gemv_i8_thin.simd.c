// The int8 GEMV for so few outputs that most lanes of a panel would be idle, as in a binary
// classifier's last layer. Here the lanes go along the inputs, and are added up at the end.
#include "kernels_c/gemm/strips.h"

static int32_t dot(const int8_t* inputs, const int32_t* line, int64_t k) {
  vi sums = {0};
  for (; k > 0; k -= sizeof(vi), inputs += sizeof(vi), line += NK_LANES * NK_LANES) {
    vi some = {0};
    if (k >= (int64_t)sizeof some) {
      memcpy(&some, inputs, sizeof some);
    } else {
      memcpy(&some, inputs, k);
    }
    sums = vi_dot_bytes(sums, some, vi_load(line));
  }
  return vi_total_times(sums, 1);
}

static void multiply_strip(const nk_gemm_params* p, void* const* args, const nk_strip* s) {
  nk_sink sink;
  const int32_t* biases = (const int32_t*)nk_open_panel(&sink, p, args, s, 0, p->outputs);
  for (int64_t i = 0; i < s->count; i++) {
    vi sums = {0};
    for (int64_t o = 0; o < p->outputs; o++) {
      const int32_t sum =
          dot((const int8_t*)s->inputs[i], biases + (1 + o) * NK_LANES, p->run_length);
      sums |= vi_splat(sum) & (vi_lane_numbers() == (int32_t)o);
    }
    vi_store((int32_t*)nk_sink_take(&sink, 1), vi_add(sums, vi_load(biases)));
  }
  nk_sink_close(&sink);
}

NK_TILED_KERNEL(gemv_i8_thin, nk_gemm_params, NK_MAX_MR, NK_NR) {
  nk_each_strip(p, args, range, multiply_strip);
  return NK_STATUS_OK;
}

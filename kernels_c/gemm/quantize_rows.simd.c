// Pack A for dynamic range: quantises each row of floats over its own range.
#include "kernels_c/gemm/formats.h"
#include "kernels_c/gemm/row_quantization.h"

NK_KERNEL(quantize_rows, nk_quantize_rows_params) {
  const int64_t length = p->length;
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const float* x = (const float*)((const char*)args[0] + row * p->input_stride);
    char* to = (char*)args[1] + row * p->output_stride;
    const row_quantization q = choose_quantization(x, length, true);
    if (p->format == NK_FORMAT_INT8) {
      NK_WRITE_BYTES((int8_t*)to, 0, length, quantize(vf_read(x + i, n), q));
    } else {
      NK_EACH_VECTOR(0, length, {
        const vi stored = quantize(vf_read(x + i, n), q);
        nk_store_steps(to + i * sizeof(nk_operand), stored, n, NK_FORMAT_OPERAND, 0);
      });
    }
    ((nk_row_scale*)args[2])[row] = (nk_row_scale){q.scale, (int32_t)q.zero_point};
  }
  return NK_STATUS_OK;
}

NK_KERNEL(find_extremes, nk_extremes_params) {
  const bool has_gaps = p->pixel_stride != p->channels * (int64_t)sizeof(float);
  for (int64_t part = range.row_begin; part < range.row_end; part++) {
    const int64_t first = part * p->pixels / p->parts, end = (part + 1) * p->pixels / p->parts;
    const int64_t run = has_gaps ? 1 : end - first;
    extremes found = {0};
    for (int64_t pixel = first; pixel < end; pixel += run) {
      const char* values = (const char*)args[0] + pixel * p->pixel_stride;
      found = widen_extremes(found, (const float*)values, run * p->channels);
    }
    ((float*)args[1])[2 * part] = lowest_of(found);
    ((float*)args[1])[2 * part + 1] = highest_of(found);
  }
  return NK_STATUS_OK;
}

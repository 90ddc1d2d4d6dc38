#include "kernels_c/elementwise/broadcast.h"
#include "kernels_c/integers.h"
#include "kernels_c/simd/lanes.h"

NK_INLINE vf read_floats(const float* row, int64_t step, int64_t i, int n) {
  return step ? vf_read(row + i, n) : (vf)vi_splat(*(const int32_t*)row);
}

NK_INLINE nk_status select_rows(int size, const nk_broadcast* broadcast, void* const* args,
                                nk_range range) {
  const int64_t step = broadcast->steps[0];
  const int64_t a_step = broadcast->steps[1], b_step = broadcast->steps[2];
  NK_EACH_ROW(cursor, broadcast, range) {
    const int8_t* condition = (const int8_t*)args[0] + cursor.offsets[0];
    const void* a = (const char*)args[1] + cursor.offsets[1] * size;
    const void* b = (const char*)args[2] + cursor.offsets[2] * size;
    void* output = (char*)args[3] + cursor.row * broadcast->channels * size;
    if (size == sizeof(float)) {
      NK_EACH_VECTOR(range.channel_begin, range.channel_end, {
        const vi holds = (step ? vi_read_i8(condition + i, n) : vi_splat(*condition)) != 0;
        const vf y = vf_select(holds, read_floats(a, a_step, i, n), read_floats(b, b_step, i, n));
        vf_write((float*)output + i, y, n);
      });
      continue;
    }
    for (int64_t i = range.channel_begin; i < range.channel_end; i++) {
      const int64_t holds = -(int64_t)(condition[i * step] != 0);
      const int64_t yes = nk_read_integer(a, i * a_step, size);
      const int64_t no = nk_read_integer(b, i * b_step, size);
      nk_write_integer(output, i, size, (holds & yes) | (~holds & no));
    }
  }
  return NK_STATUS_OK;
}

NK_TILED_KERNEL(select, nk_select_params, 1, 64) {
  switch (p->element_size) {
    case 1:
      return select_rows(1, &p->broadcast, args, range);
    case 2:
      return select_rows(2, &p->broadcast, args, range);
    case 4:
      return select_rows(4, &p->broadcast, args, range);
    default:
      return select_rows(8, &p->broadcast, args, range);
  }
}

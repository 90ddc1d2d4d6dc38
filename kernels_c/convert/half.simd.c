// Between float32 and float16.
#include "kernels_c/simd/half.h"

#include "kernels_c/elementwise/block.h"

NK_MAP_LOOP(widen_f16, void) {
  NK_EACH_ROW(row, block, 1) {
    NK_EACH_VECTOR(0, row.count, {
      nk_words x = {0};
      memcpy(&x, (const uint16_t*)row.x[0].at + i, n * sizeof(uint16_t));
      vf_write((float*)row.y.at + i, vf_from_halves(x), n);
    });
  }
  return NK_STATUS_OK;
}

NK_MAP_LOOP(narrow_f16, void) {
  NK_EACH_ROW(row, block, 1) {
    NK_EACH_VECTOR(0, row.count, {
      const nk_words y = vf_to_halves(vf_read((const float*)row.x[0].at + i, n));
      memcpy((uint16_t*)row.y.at + i, &y, n * sizeof(uint16_t));
    });
  }
  return NK_STATUS_OK;
}

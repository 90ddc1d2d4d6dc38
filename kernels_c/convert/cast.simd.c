// Every pair of types meets in a buffer of int64, which takes a loop a type instead of one a pair.
#include "kernels_c/convert/params.h"
#include "kernels_c/elementwise/block.h"

#define BUFFER 256

typedef struct {
  int64_t lowest, highest;
} limits;

static const limits limits_of[] = {
    [NK_ELEMENT_INT8] = {INT8_MIN, INT8_MAX},    [NK_ELEMENT_UINT8] = {0, UINT8_MAX},
    [NK_ELEMENT_INT16] = {INT16_MIN, INT16_MAX}, [NK_ELEMENT_UINT16] = {0, UINT16_MAX},
    [NK_ELEMENT_INT32] = {INT32_MIN, INT32_MAX}, [NK_ELEMENT_INT64] = {INT64_MIN, INT64_MAX},
};

NK_INLINE int64_t truncated(float x, nk_element_type target) {
  if (target == NK_ELEMENT_BOOL) return x != 0;
  const limits to = limits_of[target];
  if (x <= (float)to.lowest) return to.lowest;
  return x < (float)to.highest ? (int64_t)x : to.highest;
}

#define READ(name, type, formula)                     \
  case NK_ELEMENT_##name:                             \
    for (int64_t i = 0; i < count; i++) {             \
      const type x = ((const type*)input)[first + i]; \
      wide[i] = formula;                              \
    }                                                 \
    break

#define WRITE(name, type)                                                           \
  case NK_ELEMENT_##name:                                                           \
    for (int64_t i = 0; i < count; i++) ((type*)output)[first + i] = (type)wide[i]; \
    break

static void cast_row(const nk_cast_params* p, const void* input, void* output, int64_t length) {
  for (int64_t first = 0; first < length; first += BUFFER) {
    const int64_t count = nk_min(length - first, BUFFER);
    int64_t wide[BUFFER];
    switch (p->source) {
      READ(BOOL, uint8_t, x != 0);
      READ(INT8, int8_t, x);
      READ(UINT8, uint8_t, x);
      READ(INT16, int16_t, x);
      READ(UINT16, uint16_t, x);
      READ(INT32, int32_t, x);
      READ(INT64, int64_t, x);
      READ(FLOAT32, float, truncated(x, p->target));
    }
    switch (p->target) {
      WRITE(BOOL, bool);
      WRITE(INT8, int8_t);
      WRITE(UINT8, uint8_t);
      WRITE(INT16, int16_t);
      WRITE(UINT16, uint16_t);
      WRITE(INT32, int32_t);
      WRITE(INT64, int64_t);
      WRITE(FLOAT32, float);
    }
  }
}

NK_MAP_LOOP(cast, nk_cast_params) {
  NK_EACH_ROW(row, block, 1) cast_row(p, row.x[0].at, row.y.at, row.count);
  return NK_STATUS_OK;
}

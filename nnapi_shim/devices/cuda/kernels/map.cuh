// Independent chains of element-wise producers. PARTS has a PART for each, which gives it `count`
// of the PART_ITEMS from `first`. An item is one `run` of elements, which is stored at `place`.
#pragma once

#include "access.cuh"

#define PART(x, y, first, count, width, place)          \
  if (const uint32_t run = item - first; run < count) { \
    x##_type values[width];                             \
    READ(x, run* width, values);                        \
    WRITE(y, place, values);                            \
  }

INLINE void compute_item(OPERANDS, uint32_t item) { PARTS }

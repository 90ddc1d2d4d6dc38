// Kernels whose results are indices, for gather, scatter and the strided copies to use.
#include <string.h>

#include "kernels_c/indexing/params.h"
#include "kernels_c/integers.h"

NK_KERNEL(locate, nk_locate_params) {
  int64_t* positions = args[1];
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    int64_t position = 0;
    for (int axis = 0; axis < p->rank; axis++) {
      int64_t given = nk_read_integer(args[0], row * p->rank + axis, p->index_size);
      if (given < 0) given += p->wraps[axis];
      const bool inside = 0 <= given && given < p->limits[axis];
      if (!inside && !p->saturates) return NK_STATUS_INDEX_OUT_OF_RANGE;
      position += nk_max(nk_min(given, p->limits[axis] - 1), 0) * p->strides[axis];
    }
    positions[row] = position;
  }
  return NK_STATUS_OK;
}

NK_KERNEL(search, nk_sequence_params) {
  const int32_t *wanted = args[0], *keys = args[1];
  int32_t* indices = args[2];
  bool* found = args[3];
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    int64_t low = 0, high = p->size;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (keys[middle] < wanted[row]) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    found[row] = low < p->size && keys[low] == wanted[row];
    indices[row] = found[row] ? (int32_t)low : -1;
  }
  return NK_STATUS_OK;
}

NK_KERNEL(reversed_prefixes, nk_sequence_params) {
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const int64_t length = nk_read_integer(args[0], row, p->index_size);
    if (length < 0 || length > p->size) return NK_STATUS_INDEX_OUT_OF_RANGE;
    int32_t* indices = (int32_t*)args[1] + row * p->size;
    for (int64_t i = 0; i < p->size; i++) indices[i] = (int32_t)(i < length ? length - 1 - i : i);
  }
  return NK_STATUS_OK;
}

// The first true element from `i` on, or `length`. Most masks are sparse, so it skips words.
NK_INLINE int64_t next_true(const uint8_t* row, int64_t i, int64_t length) {
  for (uint64_t word; i + 8 <= length; i += 8) {
    memcpy(&word, row + i, sizeof word);
    if (word != 0) return i + __builtin_ctzll(word) / 8;
  }
  while (i < length && !row[i]) i++;
  return i;
}

NK_KERNEL(non_zero, nk_non_zero_params) {
  const uint8_t* input = args[0];
  int64_t* coordinates = args[1];
  int32_t* extent = args[2];
  int64_t count = 0, here[sizeof p->shape / sizeof *p->shape] = {0};
  const int last = p->rank - 1;
  const int64_t length = last < 0 ? 1 : p->shape[last];
  for (const uint8_t* row = input; row < input + p->size; row += length) {
    for (int64_t i = next_true(row, 0, length); i < length; i = next_true(row, i + 1, length)) {
      int64_t* found = coordinates + count++ * p->rank;
      for (int axis = 0; axis <= last; axis++) found[axis] = axis < last ? here[axis] : i;
    }
    for (int axis = last - 1; axis >= 0 && ++here[axis] == p->shape[axis]; axis--) here[axis] = 0;
  }
  for (int64_t i = count * p->rank; i < p->size * p->rank; i++) coordinates[i] = 0;
  extent[0] = (int32_t)count;
  extent[1] = p->rank;
  return NK_STATUS_OK;
}

// Walks the rows of an nk_broadcast without dividing for each.
#ifndef NK_ELEMENTWISE_BROADCAST_H
#define NK_ELEMENTWISE_BROADCAST_H

#include "kernels_c/elementwise/params.h"
#include "kernels_c/kernel.h"

typedef struct {
  int64_t row;
  int64_t offsets[NK_BROADCAST_INPUTS];  // Of the row's first channel in each input.
  int64_t index[NK_BROADCAST_AXES];
} nk_cursor;

static inline nk_cursor nk_cursor_at(const nk_broadcast* broadcast, int64_t row) {
  nk_cursor cursor = {.row = row};
  for (int axis = 0; axis < broadcast->rank && row > 0; axis++) {
    cursor.index[axis] = row % broadcast->sizes[axis];
    row /= broadcast->sizes[axis];
    for (int input = 0; input < NK_BROADCAST_INPUTS; input++) {
      cursor.offsets[input] += cursor.index[axis] * broadcast->strides[axis][input];
    }
  }
  return cursor;
}

NK_INLINE void nk_cursor_advance(const nk_broadcast* broadcast, nk_cursor* cursor) {
  if (++cursor->index[0] >= broadcast->sizes[0]) {
    *cursor = nk_cursor_at(broadcast, cursor->row + 1);
    return;
  }
  cursor->row++;
  for (int input = 0; input < NK_BROADCAST_INPUTS; input++) {
    cursor->offsets[input] += broadcast->strides[0][input];
  }
}

#define NK_EACH_ROW(cursor, broadcast, range)                         \
  for (nk_cursor cursor = nk_cursor_at(broadcast, (range).row_begin); \
       cursor.row < (range).row_end; nk_cursor_advance(broadcast, &cursor))

#endif

// The rows of an nk_strided_params, in runs along its last axis.
#ifndef NK_MOVEMENT_WALK_H
#define NK_MOVEMENT_WALK_H

#include "kernels_c/kernel.h"
#include "kernels_c/movement/params.h"

// Rows that follow each other along the last axis.
typedef struct {
  const char* input;
  char* output;
  int64_t rows, input_stride, output_stride;
} strip;

// Iterates over a range's rows, a strip at a time.
typedef struct {
  const nk_strided_params* p;
  const char* input;
  char* output;
  int64_t rows_left;
  int64_t index[sizeof((nk_strided_params*)0)->axes / sizeof(nk_axis)];
} walk;

NK_INLINE void advance(walk* w, int axis, int64_t count) {
  w->index[axis] += count;
  w->input += count * w->p->axes[axis].input_stride;
  w->output += count * w->p->axes[axis].output_stride;
}

NK_INLINE int64_t start_of(const int64_t* start) { return start == NULL ? 0 : *start; }

// Clearing all of `index` would take longer than a short copy.
NK_INLINE void begin_walk(walk* w, const nk_strided_params* p, void* const* args, nk_range range) {
  const int64_t size = p->element_size;
  w->p = p;
  w->input = (char*)args[0] + start_of(args[1]) * size + range.channel_begin * p->channel_stride;
  w->output = (char*)args[3] + (start_of(args[2]) + range.channel_begin) * size;
  w->rows_left = range.row_end - range.row_begin;
  for (int64_t axis = p->rank - 1, row = range.row_begin; axis >= 0; axis--) {
    w->index[axis] = 0;
    if (row == 0) continue;
    advance(w, (int)axis, row % p->axes[axis].size);
    row /= p->axes[axis].size;
  }
}

NK_INLINE bool next_strip(walk* w, strip* s) {
  if (w->rows_left == 0) return false;
  const nk_axis* axes = w->p->axes;
  const int last = w->p->rank - 1;
  for (int axis = last; w->index[axis] == axes[axis].size; axis--) {
    advance(w, axis, -axes[axis].size);
    advance(w, axis - 1, 1);
  }
  const int64_t rows = nk_min(axes[last].size - w->index[last], w->rows_left);
  *s = (strip){w->input, w->output, rows, axes[last].input_stride, axes[last].output_stride};
  advance(w, last, rows);
  w->rows_left -= rows;
  return true;
}

#endif

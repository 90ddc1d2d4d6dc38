#include "kernels_c/indexing/params.h"
#include "kernels_c/movement/runs.h"

// The low bytes of a sum depend only on those of its terms, so one loop serves every integer.
NK_INLINE void add_integers(char* to, const char* from, int64_t count, int size) {
  for (int64_t i = 0; i < count * size; i += size) {
    uint64_t sum = 0, term = 0;
    memcpy(&sum, to + i, size);
    memcpy(&term, from + i, size);
    sum += term;
    memcpy(to + i, &sum, size);
  }
}

NK_TILED_KERNEL(scatter, nk_scatter_params, 1, 64) {
  const int64_t* positions = args[0];
  const int64_t size = p->element_size, count = range.channel_end - range.channel_begin;
  for (int64_t update = 0; update < p->count; update++) {
    if (positions[update] < 0) continue;
    const char* from = (const char*)args[1] + (update * p->slice + range.channel_begin) * size;
    char* to = (char*)args[2] + (positions[update] * p->slice + range.channel_begin) * size;
    switch (p->mode) {
      case NK_SCATTER_REPLACE:
        nk_copy_run(to, from, count * size);
        break;
      case NK_SCATTER_ADD_FLOAT:
        for (int64_t i = 0; i < count; i++) ((float*)to)[i] += ((const float*)from)[i];
        break;
      case NK_SCATTER_ADD_INTEGER:
        NK_WITH_ELEMENT_SIZE(size, add_integers, to, from, count);
        break;
      case NK_SCATTER_OR:
        for (int64_t i = 0; i < count; i++) to[i] = to[i] || from[i];
        break;
    }
  }
  return NK_STATUS_OK;
}

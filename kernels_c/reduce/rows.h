// A row's statistics are a long chain of dependent instructions. Taking several short rows through
// each stage together lets the core overlap their chains.
#ifndef NK_REDUCE_ROWS_H
#define NK_REDUCE_ROWS_H

#include "kernels_c/reduce/fold.h"

#define NK_MAX_ROWS 16

// How many rows to take together: as many as stay in the first-level cache.
NK_INLINE int64_t nk_rows_together(int64_t length) {
  return nk_min(nk_ceil_div(2048, length), NK_MAX_ROWS);
}

// Sets `total` to the sum, in every lane, of `term` over the vectors of a row. `term` may use the
// `i` and `n` of NK_EACH_VECTOR.
#define NK_SUM_ROW(total, length, term)                                            \
  do {                                                                             \
    vf totals = {0};                                                               \
    for (int64_t start = 0; start < (length); start += NK_FOLD_DEPTH * NK_LANES) { \
      vf part = {0};                                                               \
      NK_EACH_VECTOR(start, nk_min(start + NK_FOLD_DEPTH * NK_LANES, length),      \
                     part += vf_first(term, n, 0.0f));                             \
      totals += part;                                                              \
    }                                                                              \
    total = nk_fold_lanes((nk_fold){.function = NK_REDUCE_SUM}, totals);           \
  } while (0)

#endif

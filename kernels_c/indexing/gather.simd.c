#include "kernels_c/indexing/params.h"
#include "kernels_c/integers.h"
#include "kernels_c/movement/runs.h"

NK_INLINE nk_status gather_slices(nk_gather_params p, void* const* args, nk_range range,
                                  int64_t bytes) {
  const void* indices = args[1];
  char* output = (char*)args[2] + range.row_begin * p.slice + range.channel_begin;
  int64_t table = range.row_begin / p.count, first = range.row_begin % p.count;
  for (int64_t left = range.row_end - range.row_begin; left > 0; table++, first = 0) {
    const char* input = (const char*)args[0] + table * p.size * p.slice + range.channel_begin;
    const int64_t begin = table / p.outer * p.count + first, count = nk_min(p.count - first, left);
    for (int64_t i = begin; i < begin + count; i++, output += p.slice) {
      const int64_t index = nk_read_integer(indices, i, p.index_size == 4 ? 4 : 8);
      if ((uint64_t)index < (uint64_t)p.size) {
        nk_copy_run(output, input + index * p.slice, bytes);
      } else if (p.missing >= 0) {
        memset(output, p.missing, (size_t)bytes);
      } else {
        return NK_STATUS_INDEX_OUT_OF_RANGE;
      }
    }
    left -= count;
  }
  return NK_STATUS_OK;
}

NK_TILED_KERNEL(gather, nk_gather_params, 1, 64) {
  const int64_t bytes = range.channel_end - range.channel_begin;
  return NK_WITH_RUN_SIZE(bytes, gather_slices, *p, args, range);
}

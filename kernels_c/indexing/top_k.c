// The best k elements so far are kept in a heap whose root is the worst of them, so that most
// elements of a long row cost one comparison.
#include <string.h>

#include "kernels_c/indexing/params.h"
#include "kernels_c/integers.h"
#include "kernels_c/movement/runs.h"

typedef struct {
  int64_t key, index;
} entry;

NK_INLINE bool is_worse(entry a, entry b) {
  return a.key < b.key || (a.key == b.key && a.index > b.index);
}

// Sifts `item` down from the position `hole`.
static void sift_down(entry* heap, int64_t size, int64_t hole, entry item) {
  for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
    if (child + 1 < size && is_worse(heap[child + 1], heap[child])) child++;
    if (!is_worse(heap[child], item)) break;
    heap[hole] = heap[child];
  }
  heap[hole] = item;
}

// An integer that sorts as the element does. Both zeros are equal, and NaNs are lowest.
NK_INLINE int64_t key_at(const void* input, int64_t i, bool is_float, int size) {
  if (!is_float) return nk_read_integer(input, i, size);
  const int32_t infinity = 0x7f800000;
  int32_t bits;
  memcpy(&bits, (const float*)input + i, sizeof bits);
  const int32_t magnitude = bits & INT32_MAX;
  return magnitude > infinity ? INT32_MIN : bits < 0 ? -magnitude : magnitude;
}

NK_INLINE nk_status top_k(nk_top_k_params p, void* const* args, nk_range range, bool is_float,
                          int size) {
  entry* heap = args[1];
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const char* input = (const char*)args[0] + row * p.size * size;
    for (int64_t i = p.k - 1; i >= 0; i--) {
      sift_down(heap, p.k, i, (entry){key_at(input, i, is_float, size), i});
    }
    for (int64_t i = p.k; i < p.size; i++) {
      const int64_t key = key_at(input, i, is_float, size);
      if (key > heap[0].key) sift_down(heap, p.k, 0, (entry){key, i});
    }
    int32_t* indices = (int32_t*)args[2] + row * p.k;
    for (int64_t last = p.k - 1; last >= 0; last--) {
      indices[last] = (int32_t)heap[0].index;
      sift_down(heap, last, 0, heap[last]);
    }
  }
  return NK_STATUS_OK;
}

NK_KERNEL(top_k_f32, nk_top_k_params) { return top_k(*p, args, range, true, sizeof(float)); }

NK_KERNEL(top_k_integer, nk_top_k_params) {
  return NK_WITH_ELEMENT_SIZE(p->element_size, top_k, *p, args, range, false);
}

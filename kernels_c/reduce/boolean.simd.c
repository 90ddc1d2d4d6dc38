// `any` (NK_REDUCE_MAX) and `all` (NK_REDUCE_MIN) of booleans, of which any byte but 0 is true.
//
// Both search for a witness: a true element for `any`, and a false one for `all`.
#include "kernels_c/reduce/params.h"
#include "kernels_c/simd/simd.h"

// Narrow, so that short rows and few channels fill it.
typedef int8_t bytes __attribute__((vector_size(16)));
enum { WIDTH = sizeof(bytes), MAX_VECTORS = 4, BLOCK = MAX_VECTORS * WIDTH };

// Reads `size` bytes, a constant, and is not 0 in the lanes that hold a witness.
NK_INLINE bytes witnesses(bool all, const int8_t* from, int size) {
  bytes x = (bytes){0} + (int8_t)all;
  memcpy(&x, from, size);
  return all ? x == 0 : x;
}

NK_INLINE bool any_lane(bytes x) {
  uint64_t halves[2];
  memcpy(halves, &x, sizeof x);
  return (halves[0] | halves[1]) != 0;
}

// A row is read in pieces of `size` bytes, of which the last may overlap the one before.
NK_INLINE bool has_witness(bool all, const int8_t* row, int64_t length, int size) {
  bytes found = witnesses(all, row + length - size, size) | witnesses(all, row, size);
  if (size < WIDTH) return any_lane(found);
  int64_t i = WIDTH;
  for (; i + 2 * BLOCK <= length; i += 2 * BLOCK) {
    NK_UNROLL for (int k = 0; k < 2 * BLOCK; k += WIDTH) found |=
        witnesses(all, row + i + k, WIDTH);
    if (any_lane(found)) return true;
  }
  for (; i + WIDTH < length; i += WIDTH) found |= witnesses(all, row + i, WIDTH);
  return any_lane(found);
}

// Reduces adjacent channels: `vectors` pieces of `size` bytes.
NK_INLINE void reduce_columns(bool all, const int8_t* input, int8_t* output, nk_reduced_axis axis,
                              int vectors, int size) {
  bytes found[MAX_VECTORS] = {{0}};
  for (int64_t i = 0; i < axis.length; i++, input += axis.channels) {
    NK_UNROLL for (int k = 0; k < vectors; k++) found[k] |= witnesses(all, input + k * size, size);
  }
  NK_UNROLL for (int k = 0; k < vectors; k++) {
    const bytes results = (all ? found[k] == 0 : found[k] != 0) & 1;
    memcpy(output + k * size, &results, size);
  }
}

// `size` is the largest power of two, up to BLOCK, that the contiguous axis holds.
NK_INLINE void reduce_rows(bool all, int size, nk_reduced_axis axis, void* const* args,
                           nk_range range) {
  const int piece = (int)nk_min(size, WIDTH);
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const int8_t* input = (const int8_t*)args[0] + row * axis.length * axis.channels;
    int8_t* output = (int8_t*)args[1] + row * axis.channels;
    if (axis.channels == 1) {
      *output = has_witness(all, input, axis.length, piece) != all;
      continue;
    }
    for (int64_t next = range.channel_begin; next < range.channel_end; next += size) {
      const int64_t c = nk_min(next, range.channel_end - size);
      reduce_columns(all, input + c, output + c, axis, size / piece, piece);
    }
  }
}

NK_INLINE void reduce(bool all, nk_reduced_axis axis, void* const* args, nk_range range) {
  const int64_t run = axis.channels == 1 ? axis.length : range.channel_end - range.channel_begin;
  NK_UNROLL for (int size = 1; size <= BLOCK; size *= 2) {
    if (run >= size && (run < 2 * size || size == BLOCK)) reduce_rows(all, size, axis, args, range);
  }
}

NK_TILED_KERNEL(reduce_bool, nk_reduce_params, 1, BLOCK) {
  if (p->function == NK_REDUCE_MIN) {
    reduce(true, p->axis, args, range);
  } else {
    reduce(false, p->axis, args, range);
  }
  return NK_STATUS_OK;
}

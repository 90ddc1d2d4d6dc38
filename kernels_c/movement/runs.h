// Copying and filling runs of bytes that are often too short to be worth a call to the C library.
// Both finish with a piece that overlaps the one before it, instead of a loop over the remainder.
#ifndef NK_MOVEMENT_RUNS_H
#define NK_MOVEMENT_RUNS_H

#include "kernels_c/simd/simd.h"

// From this size on memcpy is quicker, since it aligns its stores.
enum { NK_LONG_RUN = 1024 };

// Copies `piece` to `2 * piece` bytes.
NK_INLINE void nk_copy_ends(char* to, const char* from, int64_t bytes, int piece) {
  memcpy(to, from, piece);
  memcpy(to + bytes - piece, from + bytes - piece, piece);
}

// Copies 1 to 32 bytes.
NK_INLINE void nk_copy_short_run(char* to, const char* from, int64_t bytes) {
  if (bytes >= 16) {
    nk_copy_ends(to, from, bytes, 16);
  } else if (bytes >= 8) {
    nk_copy_ends(to, from, bytes, 8);
  } else if (bytes >= 4) {
    nk_copy_ends(to, from, bytes, 4);
  } else if (bytes >= 2) {
    nk_copy_ends(to, from, bytes, 2);
  } else {
    *to = *from;
  }
}

typedef uint64_t nk_piece __attribute__((vector_size(32)));

NK_INLINE void nk_copy_piece(char* to, const char* from) {
  nk_piece piece;
  memcpy(&piece, from, sizeof piece);
  memcpy(to, &piece, sizeof piece);
}

NK_INLINE void nk_copy_run(char* to, const char* from, int64_t bytes) {
  const int64_t last = bytes - (int64_t)sizeof(nk_piece);
  if (last < 0) {
    nk_copy_short_run(to, from, bytes);
  } else if (bytes < NK_LONG_RUN) {
    for (int64_t i = 0; i < last; i += sizeof(nk_piece)) nk_copy_piece(to + i, from + i);
    nk_copy_piece(to + last, from + last);
  } else {
    memcpy(to, from, bytes);
  }
}

// `word` repeats an element whose size divides both 8 and `bytes`.
NK_INLINE void nk_fill_run(char* to, uint64_t word, int64_t bytes) {
  const nk_piece piece = {word, word, word, word};
  const int64_t last = bytes - (int64_t)sizeof piece;
  if (last >= 0) {
    for (int64_t i = 0; i < last; i += sizeof piece) memcpy(to + i, &piece, sizeof piece);
    memcpy(to + last, &piece, sizeof piece);
    return;
  }
  NK_UNROLL for (int size = 16; size > 0; size /= 2) {
    if (bytes < size) continue;
    memcpy(to, &piece, size);
    memcpy(to + bytes - size, &piece, size);
    return;
  }
}

// Calls `function(..., size)` with the size of an element, 1, 2, 4 or 8, as a constant.
#define NK_WITH_ELEMENT_SIZE(size, function, ...) \
  ((size) == 1   ? function(__VA_ARGS__, 1)       \
   : (size) == 2 ? function(__VA_ARGS__, 2)       \
   : (size) == 4 ? function(__VA_ARGS__, 4)       \
                 : function(__VA_ARGS__, 8))

// The same for a run of any length. Only those as short as an element become constants.
#define NK_WITH_RUN_SIZE(size, function, ...)                                                      \
  ((size) <= 8 && ((size) & ((size) - 1)) == 0 ? NK_WITH_ELEMENT_SIZE(size, function, __VA_ARGS__) \
                                               : function(__VA_ARGS__, size))

#endif

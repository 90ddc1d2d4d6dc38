// Transposition by perfect shuffles. One shuffle of N elements sends the one at i to 2i modulo
// N - 1, and transposing R rows sends it to Ri. So 2^k rows take k shuffles, and 2^k columns take k
// inverse ones, whatever the other size is.
//
// Vectors have 16 bytes on every instruction set: wider shuffles cross lanes, which is slow, and
// wider blocks would leave more matrices too narrow for them.
#ifndef NK_SIMD_SHUFFLES_H
#define NK_SIMD_SHUFFLES_H

#include "kernels_c/simd/simd.h"

typedef uint8_t v16 __attribute__((vector_size(16)));

#define EACH_BYTE(f)                                                                               \
  (v16) {                                                                                          \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), \
        f(15)                                                                                      \
  }

// Interleaves the elements of the low (0) or high (1) halves of two vectors.
NK_INLINE v16 zip(v16 a, v16 b, int half, int size) {
#define ZIPPED(i) (i / size % 2 ? b : a)[8 * half + i / size / 2 * size + i % size]
  return EACH_BYTE(ZIPPED);
}

// The even (0) or odd (1) elements of two vectors.
NK_INLINE v16 unzip(v16 a, v16 b, int parity, int size) {
#define UNZIPPED(i) (i < 8 ? a : b)[(i % 8 / size * 2 + parity) * size + i % size]
  return EACH_BYTE(UNZIPPED);
}

// Transposes a matrix that fills an even number of vectors. One size is a power of two.
NK_INLINE void transpose_vectors(v16* v, int rows, int columns, int size) {
  const int half = rows * columns * size / (int)sizeof *v / 2;
  const bool by_rows = !(rows & (rows - 1)) && (rows <= columns || columns & (columns - 1));
  const int rounds = __builtin_ctz(by_rows ? rows : columns);
  NK_UNROLL for (int round = 0; round < rounds; round++) {
    v16 next[16];
    NK_UNROLL for (int i = 0; i < half; i++) {
      if (by_rows) {
        next[2 * i] = zip(v[i], v[i + half], 0, size);
        next[2 * i + 1] = zip(v[i], v[i + half], 1, size);
      } else {
        next[i] = unzip(v[2 * i], v[2 * i + 1], 0, size);
        next[i + half] = unzip(v[2 * i], v[2 * i + 1], 1, size);
      }
    }
    NK_UNROLL for (int i = 0; i < 2 * half; i++) v[i] = next[i];
  }
}

#endif

// Parameters of the Fourier transform. Read by cffi.
#ifndef NK_FOURIER_PARAMS_H
#define NK_FOURIER_PARAMS_H

#include <stdint.h>

// fourier_f32(input [parts, length, channels], roots, scratch) -> output [2, kept, channels].
// `roots` holds the complex exp(-2 pi i k / length) for each k below length / 2, and `scratch` has
// room for `length` complex numbers of each channel in a tile.
typedef struct {
  int64_t parts, length, kept, channels;
} nk_fourier_params;

#endif

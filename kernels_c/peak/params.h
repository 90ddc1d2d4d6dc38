// Kernels that only keep one resource of a core busy, to measure its limit. Read by cffi.
// Arguments: a buffer, and an nk_peak_result. A row is one round of work.
#ifndef NK_PEAK_PARAMS_H
#define NK_PEAK_PARAMS_H

#include <stdint.h>

typedef struct {
  int64_t size;  // Of the buffer: a positive multiple of NK_PEAK_BLOCK.
} nk_peak_params;

#define NK_PEAK_BLOCK 1024

typedef struct {
  int64_t work;      // Multiply-accumulates or bytes.
  int32_t checksum;  // Keeps the compiler from dropping the work.
} nk_peak_result;

#endif

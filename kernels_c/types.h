// Types that kernels share with their callers. Read by cffi.
#ifndef NK_TYPES_H
#define NK_TYPES_H

#include <stdint.h>

#define NK_MAX_ARGS 32  // Of one kernel.

// In each architecture's order of preference. A kernel missing at one level is taken from below.
typedef enum {
  NK_ISA_PORTABLE,
  NK_ISA_AVX2,
  NK_ISA_AVXVNNI,  // AVX2 with VNNI's products of bytes.
  NK_ISA_AVX512,
  NK_ISA_AMX,
  NK_ISA_NEON,
  NK_ISA_NEON_DOT,
} nk_isa;

// Only values met at run time can make a kernel fail.
typedef enum {
  NK_STATUS_OK,
  NK_STATUS_INDEX_OUT_OF_RANGE,
  NK_STATUS_DIVISION_BY_ZERO,
  NK_STATUS_VALUE_OUT_OF_DOMAIN,
} nk_status;

// The part of its output that one call computes. Each kernel says what its rows and channels are.
typedef struct {
  int64_t row_begin, row_end;
  int64_t channel_begin, channel_end;
} nk_range;

#endif

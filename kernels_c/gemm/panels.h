// A microkernel computes MR x NR results in registers. Weights are packed in panels of NR outputs.
#ifndef NK_GEMM_PANELS_H
#define NK_GEMM_PANELS_H

#include "kernels_c/simd/dot.h"

// The sums take three quarters of the registers.
#define NK_MR 6
#define NK_EACH_HEIGHT(X, vectors) \
  X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#define NK_GEMM_NR_VECTORS (NK_REGISTERS / 8)
#define NK_AMX_NR_VECTORS 2
// Where the GEMM multiplies bytes, the GEMV reads the same panels.
#define NK_GEMV_NR_VECTORS (NK_DOT_DEPTH == 4 ? NK_GEMM_NR_VECTORS : 8)
#define NK_GEMV_NR (NK_GEMV_NR_VECTORS * NK_LANES)

// A kernel with another width defines this first.
#ifndef NK_NR_VECTORS
#define NK_NR_VECTORS NK_GEMM_NR_VECTORS
#endif
#define NK_NR (NK_NR_VECTORS * NK_LANES)

#endif

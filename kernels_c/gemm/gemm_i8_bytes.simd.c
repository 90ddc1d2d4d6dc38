#include "kernels_c/simd/dot.h"

#if NK_DOT_DEPTH == 2
#define INTEGER 1
#define WEIGHT_BITS 8
#include "kernels_c/gemm/gemm.h"

GEMM_KERNEL(gemm_i8_bytes)
#endif

#define INTEGER 1
#include "kernels_c/gemm/gemm.h"

GEMM_KERNEL(gemm_i8)

#define INTEGER 1
#include "kernels_c/filter/gemm.h"

GEMM_KERNEL(gemm_i8)

#define INTEGER 0
#include "kernels_c/gemm/gemm.h"

GEMM_KERNEL(gemm_f32)

#define INTEGER 0
#include "kernels_c/filter/gemm.h"

GEMM_KERNEL(gemm_f32)

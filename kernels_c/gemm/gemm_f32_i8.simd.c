#define INTEGER 0
#define WEIGHT_BITS 8
#include "kernels_c/gemm/gemm.h"

GEMM_KERNEL(gemm_f32_i8)

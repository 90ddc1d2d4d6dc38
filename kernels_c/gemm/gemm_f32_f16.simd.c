#define INTEGER 0
#define WEIGHT_BITS 16
#include "kernels_c/gemm/gemm.h"

GEMM_KERNEL(gemm_f32_f16)

// The size of a GEMM's register tile, which its packed filter follows.
#ifndef NK_FILTER_PANELS_H
#define NK_FILTER_PANELS_H

#include "kernels_c/simd/simd.h"

// Six pixels of a panel take three quarters of the registers.
#define NK_PANEL_PIXELS 6
#define NK_PANEL_VECTORS (NK_REGISTERS / 8)
#define NK_PANEL (NK_PANEL_VECTORS * NK_LANES)

#endif

// The size of a GEMM's register tile, which its packed filter follows.
#ifndef NK_GEMM_PANELS_H
#define NK_GEMM_PANELS_H

#include "kernels_c/simd/simd.h"

// Six pixels of a panel take three quarters of the registers.
#define NK_PANEL_PIXELS 6
#ifndef NK_PANEL_VECTORS
#define NK_PANEL_VECTORS (NK_REGISTERS / 8)
#endif
#define NK_PANEL (NK_PANEL_VECTORS * NK_LANES)

#define NK_AMX_PANEL_VECTORS 2
#define NK_ROW_PANEL 64  // Of the dense_rows kernels.

#endif

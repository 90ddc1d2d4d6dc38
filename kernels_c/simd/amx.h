// AMX's tile registers, for files named *.amx.c.
#ifndef NK_AMX_H
#define NK_AMX_H

#include "kernels_c/simd/simd.h"

enum { NK_TILE_ROWS = 16, NK_TILE_ROW_BYTES = 64 };

// Gives all eight registers their largest shape, and zeroes them. End with _tile_release.
NK_INLINE void nk_configure_tiles(void) {
#define NK_EACH_TILE(x) {x, x, x, x, x, x, x, x}
  static const struct {
    uint8_t palette, reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  } configuration = {
      .palette = 1,
      .row_bytes = NK_EACH_TILE(NK_TILE_ROW_BYTES),
      .rows = NK_EACH_TILE(NK_TILE_ROWS),
  };
#undef NK_EACH_TILE
  _tile_loadconfig(&configuration);
}

#endif

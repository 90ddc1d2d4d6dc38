#include "kernels_c/peak/params.h"
#include "kernels_c/simd/amx.h"

NK_KERNEL(peak_i8, nk_peak_params) {
  nk_configure_tiles();
  _tile_loadd(4, args[0], NK_TILE_ROW_BYTES);
  _tile_loadd(5, args[0], NK_TILE_ROW_BYTES);
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    _tile_dpbusd(0, 4, 5);
    _tile_dpbusd(1, 4, 5);
    _tile_dpbusd(2, 4, 5);
    _tile_dpbusd(3, 4, 5);
  }
  _tile_release();
  const int64_t each = 4 * NK_TILE_ROWS * NK_TILE_ROWS * NK_TILE_ROW_BYTES;
  *(nk_peak_result*)args[1] = (nk_peak_result){(range.row_end - range.row_begin) * each, 0};
  return NK_STATUS_OK;
}

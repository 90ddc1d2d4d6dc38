// The GEMV of recurrent layers with int8 weights. Rows are packed as int16, so that no sum
// saturates and no zero point is left to correct for.
#include "kernels_c/gemm/row_quantization.h"
#include "kernels_c/recurrent/fixed_point.h"
#include "kernels_c/recurrent/panels.h"
#include "kernels_c/simd/dot.h"

enum { MR = NK_REGISTERS / 8 };

NK_INLINE int64_t pair_count(const nk_gates_shape* shape) { return nk_ceil_div(shape->depth, 2); }

NK_TILED_KERNEL(pack_gates_i8, nk_gates_shape, 1, PANEL) {
  const int64_t panel_size = pair_count(p) * 2 * PANEL;
  for (int64_t i = 0; i < nk_panel_count(p, range); i++) {
    const nk_panel panel = nk_panel_at(p, range, i, false);
    const int8_t* weights = (const int8_t*)args[0] + panel.channel * p->depth;
    int8_t* packed = memset((int8_t*)args[1] + panel.index * panel_size, 0, (size_t)panel_size);
    for (int unit = 0; unit < panel.units; unit++) {
      for (int64_t k = 0; k < p->depth; k++)
        packed[(k / 2 * PANEL + unit) * 2 + k % 2] = *weights++;
    }
  }
  return NK_STATUS_OK;
}

// Pack A

NK_INLINE nk_packed_row* packed_row(const nk_gates_params* p, void* rows, int64_t row) {
  const int64_t size = (int64_t)sizeof(nk_packed_row) + 4 * pair_count(&p->shape);
  return (nk_packed_row*)((char*)rows + row * size);
}

NK_INLINE int16_t* packed_values(nk_packed_row* row) { return (int16_t*)(row + 1); }

NK_KERNEL(pack_a_gates_i8, nk_gates_params) {
  const int64_t depth = p->shape.depth;
  const int32_t zero_point = p->input_zero_point;
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const int8_t* x = (const int8_t*)args[0] + row * p->input_stride;
    nk_packed_row* packed = packed_row(p, args[1], row);
    int16_t* values = packed_values(packed);
    uint32_t sum = 0;
    for (int64_t k = 0; k < depth; k++) sum += (uint32_t)(values[k] = (int16_t)(x[k] - zero_point));
    if (depth % 2) values[depth] = 0;
    packed->sum = (int32_t)sum;
  }
  return NK_STATUS_OK;
}

NK_KERNEL(pack_a_gates_f32, nk_gates_params) {
  const int64_t depth = p->shape.depth;
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    const float* x = (const float*)args[0] + row * p->input_stride;
    const row_quantization q = choose_quantization(x, depth, p->asymmetric);
    nk_packed_row* packed = packed_row(p, args[1], row);
    int16_t* values = packed_values(packed);
    NK_EACH_VECTOR(0, depth, {
      const vi steps = quantize(vf_read(x + i, n), q) - (int32_t)q.zero_point;
      vi_write_u16((uint16_t*)values + i, steps, n);
    });
    if (depth % 2) values[depth] = 0;
    packed->scale = q.scale;
  }
  return NK_STATUS_OK;
}

// Multiplying

typedef union {
  vi vectors[PANEL_VECTORS];
  uint32_t units[PANEL];
} panel_sums;

typedef void (*finisher)(const nk_gates_params* p, void* const* args, int64_t row, nk_panel panel,
                         const panel_sums* sums);

NK_INLINE void multiply(const nk_gates_params* p, void* const* args, nk_panel panel, int64_t row,
                        int rows, finisher finish) {
  const int64_t pairs = pair_count(&p->shape);
  const int8_t* weights = (const int8_t*)args[1] + panel.index * pairs * 2 * PANEL;
  vi sums[MR][PANEL_VECTORS] = {0};
  for (int64_t k = 0; k < pairs; k++, weights += 2 * PANEL) {
    NK_UNROLL for (int r = 0; r < rows; r++) {
      int32_t pair;
      memcpy(&pair, packed_values(packed_row(p, args[0], row + r)) + 2 * k, sizeof pair);
      NK_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
        const vi w = vi_load_pairs(weights + 2 * v * NK_LANES);
        sums[r][v] = vi_dot_pairs(sums[r][v], w, vi_splat(pair));
      }
    }
  }
  // A copy, because sums whose address is taken would not stay in registers.
  panel_sums results[MR];
  NK_UNROLL for (int r = 0; r < rows; r++) {
    NK_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) results[r].vectors[v] = sums[r][v];
  }
  for (int r = 0; r < rows; r++) finish(p, args, row + r, panel, &results[r]);
}

static nk_status multiply_all(const nk_gates_params* p, void* const* args, nk_range range,
                              finisher finish) {
  for (int64_t i = 0; i < nk_panel_count(&p->shape, range); i++) {
    const nk_panel panel = nk_panel_at(&p->shape, range, i, p->descending);
    int64_t row = range.row_begin;
    for (; row + MR <= range.row_end; row += MR) {
      multiply(p, args, panel, row, MR, finish);
    }
    for (; row < range.row_end; row++) multiply(p, args, panel, row, 1, finish);
  }
  return NK_STATUS_OK;
}

static void finish_dynamic(const nk_gates_params* p, void* const* args, int64_t row, nk_panel panel,
                           const panel_sums* sums) {
  const float scale = packed_row(p, args[0], row)->scale * p->scales[panel.gate];
  vf real[PANEL_VECTORS];
  for (int v = 0; v < PANEL_VECTORS; v++) real[v] = vf_from_vi(sums->vectors[v]) * scale;
  nk_finish_floats(p, args, row, panel, real);
}

static void finish_fixed(const nk_gates_params* p, void* const* args, int64_t row, nk_panel panel,
                         const panel_sums* sums) {
  static const int32_t zeros[PANEL];
  const int32_t *bias = args[2], *addend = args[3];
  bias = bias ? bias + panel.channel : zeros;
  addend = addend ? addend + row * p->addend_stride + panel.channel : zeros;
  const uint32_t excess =
      (uint32_t)p->weight_zero_point * (uint32_t)packed_row(p, args[0], row)->sum;
  int32_t results[PANEL];
  for (int i = 0; i < panel.units; i++) {
    results[i] =
        nk_rescaled_within(sums->units[i] - excess + (uint32_t)bias[i], p->rescales[panel.gate],
                           addend[i] + p->zero_point, p->bounds[0], p->bounds[1]);
  }
  const int64_t first = row * p->output_stride + panel.channel;
  for (int i = 0; i < panel.units; i += NK_LANES) {
    const int n = (int)nk_min(panel.units - i, NK_LANES);
    if (p->stores_int8) {
      vi_store_i8_n((int8_t*)args[4] + first + i, vi_load_n(results + i, n), n);
    } else {
      vi_store_n((int32_t*)args[4] + first + i, vi_load_n(results + i, n), n);
    }
  }
}

NK_TILED_KERNEL(gates_dynamic, nk_gates_params, 1, PANEL) {
  return multiply_all(p, args, range, finish_dynamic);
}

NK_TILED_KERNEL(gates_fixed, nk_gates_params, 1, PANEL) {
  return multiply_all(p, args, range, finish_fixed);
}

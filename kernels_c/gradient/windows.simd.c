// Gradients in which each channel keeps to itself.
#include "kernels_c/gradient/windows.h"

enum {
  VECTORS = 4,   // Independent sums, enough to hide an addition's latency.
  SEGMENT = 16,  // Pixels of a row, which stay in the first-level cache for all taps.
};

typedef struct {
  sweep x, dy;
} sweeps;

// Adds the products of a segment to one tap's sums, for adjacent vectors, the last of n lanes.
NK_INLINE void add_products(const float* x, int64_t x_step, const float* dy, int64_t dy_step,
                            int64_t pixels, float* totals, sweeps* next, const int vectors,
                            const int n) {
  vf sums[VECTORS] = {0};
  for (; pixels > 0; pixels--, x += x_step, dy += dy_step) {
    sweep_on(&next->x), sweep_on(&next->dy);
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      const int lanes = v + 1 < vectors ? NK_LANES : n;
      sums[v] =
          vf_fma(vf_read(x + v * NK_LANES, lanes), vf_read(dy + v * NK_LANES, lanes), sums[v]);
    }
  }
  NK_UNROLL for (int v = 0; v < vectors; v++, totals += NK_LANES) {
    const int lanes = v + 1 < vectors ? NK_LANES : n;
    vf_write(totals, vf_read(totals, lanes) + sums[v], lanes);
  }
}

// `x` is an image, and `dy` is its row `y`.
NK_INLINE void add_segment(const nk_windows* w, const float* x, const float* dy, int64_t y,
                           span segment, float* totals, sweeps* next, const int vectors,
                           const int n) {
  const nk_sliding rows = w->rows, columns = w->columns;
  const int64_t channels = w->channels;
  const span down = taps_inside(rows, y);
  for (int64_t j = 0; j < columns.size; j++) {
    const span some = outputs_inside(columns, j, segment);
    const int64_t column = input_of(columns, some.begin, j);
    for (int64_t i = down.begin; i < down.end; i++) {
      const int64_t row = input_of(rows, y, i);
      add_products(x + (row * columns.inputs + column) * channels, columns.stride * channels,
                   dy + some.begin * channels, channels, some.end - some.begin,
                   totals + (i * columns.size + j) * channels, next, vectors, n);
    }
  }
}

NK_TILED_KERNEL(depthwise_filter_gradient, nk_filter_gradient_params, 1, VECTORS* NK_LANES) {
  const nk_windows* w = &p->windows;
  const int64_t channels = w->channels, taps = w->rows.size * w->columns.size;
  const int64_t height = w->rows.outputs, width = w->columns.outputs, lines = w->images * height;
  const int64_t vectors = nk_ceil_div(range.channel_end - range.channel_begin, NK_LANES);
  const int64_t steps = nk_max(width * taps * (vectors / VECTORS + (vectors % VECTORS + 1) / 2), 1);
  for (int64_t part = range.row_begin; part < range.row_end; part++) {
    float* totals = (float*)args[2] + part * taps * channels;
    for (int64_t tap = 0; tap < taps; tap++) {
      memset(totals + tap * channels + range.channel_begin, 0,
             (range.channel_end - range.channel_begin) * sizeof *totals);
    }
    for (int64_t line = lines * part / p->parts; line < lines * (part + 1) / p->parts; line++) {
      const int64_t image = line / height, y = line % height;
      const float* x = (float*)args[0] + image * w->rows.inputs * w->columns.inputs * channels;
      const float* dy = (float*)args[1] + line * width * channels;
      const span below = {(line + 1) * width, (line + 2) * width};
      sweeps next = {sweep_over_x(w, args[0], below, steps),
                     sweep_over(args[1], (double)channels, below, 0, steps)};
      for (int64_t first = 0; first < width; first += SEGMENT) {
        const span segment = {first, nk_min(first + SEGMENT, width)};
        int64_t c = range.channel_begin;
        for (; c + VECTORS * NK_LANES <= range.channel_end; c += VECTORS * NK_LANES) {
          add_segment(w, x + c, dy + c, y, segment, totals + c, &next, VECTORS, NK_LANES);
        }
        if (c + 2 * NK_LANES <= range.channel_end) {
          add_segment(w, x + c, dy + c, y, segment, totals + c, &next, 2, NK_LANES);
          c += 2 * NK_LANES;
        }
        NK_EACH_VECTOR(c, range.channel_end,
                       add_segment(w, x + i, dy + i, y, segment, totals + i, &next, 1, n));
      }
    }
  }
  return NK_STATUS_OK;
}

// Hands a window's dy to its first pixel that equals y. `corner` is the offset of its first tap.
NK_INLINE void route(const nk_windows* w, const float* x, float* dx, int64_t corner, span down,
                     span across, vf y, vf dy, const int n) {
  const int64_t channels = w->channels, row_size = w->columns.inputs * channels;
  for (int64_t i = down.begin; i < down.end; i++) {
    for (int64_t j = across.begin; j < across.end; j++) {
      const int64_t at = corner + i * row_size + j * channels;
      const vi is_largest = vf_read(x + at, n) == y;
      vf_write(dx + at, vf_read(dx + at, n) + (vf)((vi)dy & is_largest), n);
      dy = (vf)((vi)dy & ~is_largest);
    }
  }
}

NK_TILED_KERNEL(max_pool_gradient, nk_windows, 1, VECTORS* NK_LANES) {
  const nk_windows w = *p;
  const nk_sliding rows = w.rows, columns = w.columns;
  const int64_t pixels = rows.inputs * columns.inputs,
                width = range.channel_end - range.channel_begin;
  const float *x = args[0], *y = args[1], *dy = args[2];
  float* dx = args[3];
  for (int64_t image = range.row_begin; image < range.row_end; image++) {
    const int64_t runs = width == w.channels ? 1 : pixels;
    for (int64_t i = 0; i < runs; i++) {
      memset(dx + (image * pixels + i) * w.channels + range.channel_begin, 0,
             pixels / runs * width * sizeof *dx);
    }
    int64_t at = image * rows.outputs * columns.outputs * w.channels;
    for (int64_t row = 0; row < rows.outputs; row++) {
      const span down = taps_inside(rows, row);
      const int64_t top = image * rows.inputs + row * rows.stride - rows.before;
      for (int64_t column = 0; column < columns.outputs; column++, at += w.channels) {
        const span across = taps_inside(columns, column);
        const int64_t corner =
            (top * columns.inputs + column * columns.stride - columns.before) * w.channels;
        NK_EACH_VECTOR(range.channel_begin, range.channel_end,
                       route(&w, x, dx, corner + i, down, across, vf_read(y + at + i, n),
                             vf_read(dy + at + i, n), n));
      }
    }
  }
  return NK_STATUS_OK;
}

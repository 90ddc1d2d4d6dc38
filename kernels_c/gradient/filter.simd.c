// The gradient of a filter or of a dense layer's weights: a GEMM whose K is all pixels of a batch.
//
// Both operands have K as their outer axis, so neither is transposed. For a chunk of pixels, a
// panel of their windows is gathered into the first-level cache, and dy is read where it lies.
#include "kernels_c/gemm/panels.h"
#include "kernels_c/gradient/params.h"
#include "kernels_c/simd/lanes.h"

enum {
  CHUNK = 96,          // Pixels. Each chunk's sums start from zero, which keeps long sums accurate.
  BLOCK = 64 * NK_MR,  // Outputs, whose dy stays in the second-level cache for all panels.
};

// The first tap of each pixel's window, which may lie in the padding.
typedef struct {
  int64_t count;
  int64_t rows[CHUNK], columns[CHUNK], offsets[CHUNK];
} corners;

static void find_corners(const nk_windows* w, int64_t first, int64_t count, corners* c) {
  const nk_sliding rows = w->rows, columns = w->columns;
  int64_t x = first % columns.outputs, y = first / columns.outputs % rows.outputs;
  int64_t image = first / columns.outputs / rows.outputs;
  c->count = count;
  for (int64_t i = 0; i < count; i++) {
    c->rows[i] = y * rows.stride - rows.before;
    c->columns[i] = x * columns.stride - columns.before;
    c->offsets[i] =
        ((image * rows.inputs + c->rows[i]) * columns.inputs + c->columns[i]) * w->channels;
    if (++x < columns.outputs) continue;
    x = 0;
    if (++y == rows.outputs) y = 0, image++;
  }
}

// Copies `n` channels of one tap, for each pixel.
NK_INLINE void gather_tap(const nk_windows* w, const corners* c, const float* x, int64_t tap,
                          float* to, const int n) {
  const int64_t down = tap / w->columns.size * w->rows.dilation;
  const int64_t across = tap % w->columns.size * w->columns.dilation;
  const uint64_t height = w->rows.inputs, width = w->columns.inputs;
  const int64_t offset = (down * w->columns.inputs + across) * w->channels, count = c->count;
  for (int64_t i = 0; i < count; i++, to += NK_NR) {
    const bool is_inside =
        (uint64_t)(c->rows[i] + down) < height && (uint64_t)(c->columns[i] + across) < width;
    const float* from = x + c->offsets[i] + offset;
    if (n == 1) {
      *to = is_inside ? *from : 0;
    } else {
      vf_write(to, is_inside ? vf_read(from, n) : (vf){0}, n);
    }
  }
}

// Elements `first` to `end` of each pixel's window, which has `depth` channels for each tap.
static void gather_panel(const nk_windows* w, const corners* c, const float* x, int64_t depth,
                         int64_t first, int64_t end, float* panel) {
  for (int64_t at = first, n; at < end; at += n) {
    const int64_t tap = at / depth, channel = at % depth;
    n = nk_min(nk_min(end - at, depth - channel), NK_LANES);
    if (n == NK_LANES) {
      gather_tap(w, c, x + channel, tap, panel + at - first, NK_LANES);
    } else if (n == 1) {
      gather_tap(w, c, x + channel, tap, panel + at - first, 1);
    } else {
      gather_tap(w, c, x + channel, tap, panel + at - first, (int)n);
    }
  }
}

typedef struct {
  const float* panel;
  int64_t pixels, width;
  int64_t dy_stride, result_stride;
  bool adds;  // To the sums of the chunks before.
} product;

NK_INLINE void microkernel(const product* t, const float* dy, float* result, const int outputs,
                           const int vectors) {
  vf sums[NK_MR][NK_NR_VECTORS];
  NK_UNROLL for (int i = 0; i < outputs; i++) {
    NK_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] = (vf){0};
    __builtin_prefetch(result + i * t->result_stride);
  }
  const float *line = t->panel, *end = line + t->pixels * NK_NR;
  for (const int64_t stride = t->dy_stride; line != end; line += NK_NR, dy += stride) {
    vf inputs[NK_NR_VECTORS];
    NK_UNROLL for (int v = 0; v < vectors; v++) inputs[v] = vf_load(line + v * NK_LANES);
    NK_UNROLL for (int i = 0; i < outputs; i++) {
      const vf factor = vf_splat(dy[i]);
      NK_UNROLL for (int v = 0; v < vectors; v++) {
        sums[i][v] = vf_accumulate(sums[i][v], factor, inputs[v]);
      }
    }
  }
  const int last = (int)t->width - (vectors - 1) * NK_LANES;
  NK_UNROLL for (int i = 0; i < outputs; i++, result += t->result_stride) {
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      const int n = v + 1 < vectors ? NK_LANES : last;
      float* to = result + v * NK_LANES;
      vf_write(to, t->adds ? vf_read(to, n) + sums[i][v] : sums[i][v], n);
    }
  }
}

#define SIX_TILES(X, vectors) \
  X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if NK_NR_VECTORS == 4
#define TILES(X) SIX_TILES(X, 1) SIX_TILES(X, 2) SIX_TILES(X, 3) SIX_TILES(X, 4)
#else
#define TILES(X) SIX_TILES(X, 1) SIX_TILES(X, 2)
#endif
#define DEFINE_TILE(outputs, vectors)                                                        \
  static void tile_##outputs##x##vectors(const product* t, const float* dy, float* result) { \
    microkernel(t, dy, result, outputs, vectors);                                            \
  }
#define LIST_TILE(outputs, vectors) [vectors][outputs] = tile_##outputs##x##vectors,

TILES(DEFINE_TILE)
static void (*const microkernels[NK_NR_VECTORS + 1][NK_MR + 1])(const product*, const float*,
                                                                float*) = {TILES(LIST_TILE)};

// Some outputs and some elements of their windows, for one part and one group.
static void sum_part(const nk_filter_gradient_params* p, void* const* args, int64_t matrix,
                     nk_range range) {
  const nk_windows* w = &p->windows;
  const int64_t part = matrix / p->groups, group = matrix % p->groups;
  const int64_t depth = w->channels / p->groups, length = w->rows.size * w->columns.size * depth;
  const int64_t pixels = w->images * w->rows.outputs * w->columns.outputs;
  const int64_t begin = pixels * part / p->parts, end = pixels * (part + 1) / p->parts;
  const int64_t chunk = nk_ceil_div(end - begin, nk_ceil_div(end - begin, CHUNK));
  const float* x = (const float*)args[0] + group * depth;
  float* result = (float*)args[2] + matrix * p->outputs * length;

  _Alignas(64) float panel[CHUNK * NK_NR];
  // The spare lanes of the last vector are dropped, but a denormal in them would be slow.
  if (range.channel_end % NK_LANES) memset(panel, 0, chunk * NK_NR * sizeof *panel);
  product t = {.panel = panel, .dy_stride = p->groups * p->outputs, .result_stride = length};
  corners c;
  for (int64_t pixel = begin; pixel < end; pixel += chunk) {
    const float* dy = (const float*)args[1] + pixel * t.dy_stride + group * p->outputs;
    t.pixels = nk_min(end - pixel, chunk);
    t.adds = pixel > begin;
    find_corners(w, pixel, t.pixels, &c);
    for (int64_t first = range.channel_begin; first < range.channel_end; first += NK_NR) {
      t.width = nk_min(range.channel_end - first, NK_NR);
      gather_panel(w, &c, x, depth, first, first + t.width, panel);
      for (int64_t o = range.row_begin; o < range.row_end; o += NK_MR) {
        const int64_t outputs = nk_min(range.row_end - o, NK_MR);
        microkernels[nk_ceil_div(t.width, NK_LANES)][outputs](&t, dy + o,
                                                              result + o * length + first);
      }
    }
  }
}

NK_TILED_KERNEL(filter_gradient, nk_filter_gradient_params, NK_MR, NK_NR) {
  const int64_t height = nk_ceil_div(p->outputs, NK_MR) * NK_MR;
  for (int64_t row = range.row_begin, count; row < range.row_end; row += count) {
    const int64_t first = row % height;
    count = nk_min(nk_min(range.row_end - row, height - first), BLOCK);
    const int64_t end = nk_min(first + count, p->outputs);
    sum_part(p, args, row / height, (nk_range){first, end, range.channel_begin, range.channel_end});
  }
  return NK_STATUS_OK;
}

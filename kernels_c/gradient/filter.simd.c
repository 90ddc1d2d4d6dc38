// The gradient of a filter or of a dense layer's weights: a GEMM whose K is all pixels of a batch.
//
// Both operands have K as their outer axis, so neither is transposed. For a chunk of pixels, a
// panel of their windows is gathered into the first-level cache, and dy is read where it lies.
#include "kernels_c/gemm/panels.h"
#include "kernels_c/gradient/windows.h"

enum {
  // Pixels. Each chunk's sums start from zero, which keeps long sums accurate.
  CHUNK = NK_NR > 16 ? 64 : 128,
  BLOCK = 64 * NK_MR,  // Outputs, whose dy stays in the second-level cache for all panels.
  // So do this chunk's operands and the next one's, if a pixel has no more floats in them.
  MAX_PREFETCHED = 48 * 1024 / CHUNK,
};

// A chunk of pixels, from this one of dy on.
typedef struct {
  int64_t image, y, x, count;
} chunk;

// Elements that adjoin in a row of the window: from a channel of one tap, up to some later tap.
typedef struct {
  int64_t down, first, last, channel;
} run;

// For a pixel whose run is not all inside the image. `at` is where the run would begin.
NK_INLINE void gather_at_edge(const nk_windows* w, run r, int64_t x, const float* input, int64_t at,
                              float* to, const int vectors, const int n) {
  memset(to, 0, vectors * sizeof(vf));
  if (r.first == r.last) return;
  const int64_t start = input_of(w->columns, x, r.first) * w->channels + r.channel;
  const int64_t end = nk_min(w->columns.inputs * w->channels - start, n);
  for (int64_t i = nk_max(-start, 0); i < end; i++) to[i] = input[at + i];
}

// Copies a run of each pixel as whole vectors, of n elements and then zeros.
NK_INLINE void gather_run(const nk_windows* w, chunk c, const float* input, run r, float* to,
                          int64_t pitch, const int vectors, const int n) {
  const nk_sliding rows = w->rows, columns = w->columns;
  const int64_t channels = w->channels, step = columns.stride * channels;
  while (c.count > 0) {
    const int64_t row = input_of(rows, c.y, r.down), end = nk_min(c.x + c.count, columns.outputs);
    c.count -= end - c.x;
    if (row < 0 || row >= rows.inputs) {
      for (; c.x < end; c.x++, to += pitch) memset(to, 0, vectors * sizeof(vf));
    }
    const span inside =
        outputs_inside(columns, r.last, outputs_inside(columns, r.first, (span){c.x, end}));
    int64_t at = (c.image * rows.inputs + row) * columns.inputs + input_of(columns, c.x, r.first);
    at = at * channels + r.channel;
    for (; c.x < inside.begin; c.x++, to += pitch, at += step) {
      gather_at_edge(w, r, c.x, input, at, to, vectors, n);
    }
    for (; c.x < inside.end; c.x++, to += pitch, at += step) {
      NK_UNROLL for (int v = 0; v < vectors; v++) {
        vf_store(to + v * NK_LANES, vf_read(input + at + v * NK_LANES, n));
      }
    }
    for (; c.x < end; c.x++, to += pitch, at += step) {
      gather_at_edge(w, r, c.x, input, at, to, vectors, n);
    }
    c.x = 0;
    if (++c.y == rows.outputs) c.y = 0, c.image++;
  }
}

// Some elements of each pixel's window, which has `depth` channels for each tap. A run overwrites
// the zeros of the one before, and the last one's may reach a vector beyond the panel's width.
static void gather_panel(const nk_windows* w, chunk c, const float* input, int64_t depth,
                         span elements, float* to, int64_t pitch) {
  const int64_t width = w->columns.size;
  const bool joins_taps = depth < NK_LANES && depth == w->channels && w->columns.dilation == 1;
  const int64_t length = joins_taps ? width * depth : depth;
  for (int64_t at = elements.begin, n; at < elements.end; at += n, to += n) {
    n = nk_min(elements.end - at, length - at % length);
    if (joins_taps || n < NK_NR) n = nk_min(n, NK_LANES);
    const run r = {at / depth / width, at / depth % width, (at + n - 1) / depth % width,
                   at % depth};
    if (n == NK_NR) {
      gather_run(w, c, input, r, to, pitch, NK_NR_VECTORS, NK_LANES);
    } else if (n == NK_LANES) {
      gather_run(w, c, input, r, to, pitch, 1, NK_LANES);
    } else {
      gather_run(w, c, input, r, to, pitch, 1, (int)n);
    }
  }
}

typedef struct {
  const float* panel;
  int64_t pixels, width;
  int64_t pitch, dy_stride, result_stride;
  bool adds;  // To the sums of the chunks before.
  sweep x, dy;
} product;

NK_INLINE void microkernel(product* t, const float* dy, float* result, const int outputs,
                           const int vectors) {
  vf sums[NK_MR][NK_NR_VECTORS];
  NK_UNROLL for (int i = 0; i < outputs; i++) {
    NK_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] = (vf){0};
    __builtin_prefetch(result + i * t->result_stride);
  }
  const int64_t pitch = t->pitch, stride = t->dy_stride;
  const float *line = t->panel, *end = line + t->pixels * pitch;
  sweep next_x = t->x, next_dy = t->dy;
  for (; line != end; line += pitch, dy += stride) {
    sweep_on(&next_x), sweep_on(&next_dy);
    vf inputs[NK_NR_VECTORS];
    NK_UNROLL for (int v = 0; v < vectors; v++) inputs[v] = vf_load(line + v * NK_LANES);
    NK_UNROLL for (int i = 0; i < outputs; i++) {
      const vf factor = vf_splat(dy[i]);
      NK_UNROLL for (int v = 0; v < vectors; v++) {
        sums[i][v] = vf_accumulate(sums[i][v], factor, inputs[v]);
      }
    }
  }
  t->x.at = next_x.at, t->dy.at = next_dy.at;
  const int last = (int)t->width - (vectors - 1) * NK_LANES;
  NK_UNROLL for (int i = 0; i < outputs; i++, result += t->result_stride) {
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      const int n = v + 1 < vectors ? NK_LANES : last;
      float* to = result + v * NK_LANES;
      vf_write(to, t->adds ? vf_read(to, n) + sums[i][v] : sums[i][v], n);
    }
  }
}

#if NK_NR_VECTORS == 4
#define TILES(X) NK_EACH_HEIGHT(X, 1) NK_EACH_HEIGHT(X, 2) NK_EACH_HEIGHT(X, 3) NK_EACH_HEIGHT(X, 4)
#else
#define TILES(X) NK_EACH_HEIGHT(X, 1) NK_EACH_HEIGHT(X, 2)
#endif
#define DEFINE_TILE(outputs, vectors)                                                  \
  static void tile_##outputs##x##vectors(product* t, const float* dy, float* result) { \
    microkernel(t, dy, result, outputs, vectors);                                      \
  }
#define LIST_TILE(outputs, vectors) [vectors][outputs] = tile_##outputs##x##vectors,

TILES(DEFINE_TILE)
static void (*const microkernels[NK_NR_VECTORS + 1][NK_MR + 1])(product*, const float*,
                                                                float*) = {TILES(LIST_TILE)};

// Some outputs and some elements of their windows, for one part and one group.
static void sum_part(const nk_filter_gradient_params* p, void* const* args, int64_t matrix,
                     nk_range range) {
  const nk_windows* w = &p->windows;
  const int64_t part = matrix / p->groups, group = matrix % p->groups;
  const int64_t depth = w->channels / p->groups, length = w->rows.size * w->columns.size * depth;
  const int64_t pixels = w->images * w->rows.outputs * w->columns.outputs;
  const int64_t begin = pixels * part / p->parts, end = pixels * (part + 1) / p->parts;
  const int64_t count = nk_ceil_div(end - begin, nk_ceil_div(end - begin, CHUNK));
  const int64_t panels = nk_ceil_div(range.channel_end - range.channel_begin, NK_NR);
  const int64_t steps = count * panels * nk_ceil_div(range.row_end - range.row_begin, NK_MR);
  const float *x = args[0], *dy = args[1];
  float* result = (float*)args[2] + matrix * p->outputs * length;

  _Alignas(64) float panel[CHUNK * (NK_NR + NK_LANES)];
  product t = {.panel = panel, .dy_stride = p->groups * p->outputs, .result_stride = length};
  t.pitch = depth % NK_LANES ? NK_NR + NK_LANES : NK_NR;
  t.x.at = t.dy.at = (uintptr_t)panel;
  for (int64_t pixel = begin; pixel < end; pixel += count) {
    const int64_t line = pixel / w->columns.outputs;
    t.pixels = nk_min(end - pixel, count);
    t.adds = pixel > begin;
    const chunk c = {line / w->rows.outputs, line % w->rows.outputs, pixel % w->columns.outputs,
                     t.pixels};
    if (w->channels + t.dy_stride <= MAX_PREFETCHED) {
      const span next = {pixel + count, pixel + 2 * count};
      t.x = sweep_over_x(w, x, next, steps);
      t.dy = sweep_over(dy, (double)t.dy_stride, next, 0, steps);
    }
    const float* factors = dy + pixel * t.dy_stride + group * p->outputs;
    for (int64_t first = range.channel_begin; first < range.channel_end; first += NK_NR) {
      t.width = nk_min(range.channel_end - first, NK_NR);
      gather_panel(w, c, x + group * depth, depth, (span){first, first + t.width}, panel, t.pitch);
      const int64_t vectors = nk_ceil_div(t.width, NK_LANES);
      for (int64_t o = range.row_begin; o < range.row_end; o += NK_MR) {
        const int64_t outputs = nk_min(range.row_end - o, NK_MR);
        microkernels[vectors][outputs](&t, factors + o, result + o * length + first);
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

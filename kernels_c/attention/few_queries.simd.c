// Attention for decoding, where the time goes into reading: each key and value is read once, in
// place, for all the queries that share it.
//
// A block of keys has a softmax of its own, and a second kernel merges those. So threads can share
// out the keys of one head, and their number changes no result.
#include "kernels_c/attention/attention.h"

enum { MR = NK_REGISTERS == 32 ? 4 : 3, WIDTH = 4, MAX_ROWS = NK_ATTENTION_FEW_ROWS };
enum { MAX_SHARED_WIDTH = 512 };  // Of all heads. Wider blocks would leave the cache before use.
enum { LARGEST, TOTAL, SUMS };    // A row of partials: of the scores, the weights and the values.

// C = A B. The rows of A and C are contiguous, and one of B's strides is 1.
typedef struct {
  const float *a, *b;
  float* c;
  int64_t a_stride, c_stride, steps, columns, step_stride, column_stride;
  prefetcher ahead;  // It keeps pace with the reading of B.
} product;

NK_INLINE v4 sum_each(const vf x[4]) {
  v4 folded[4];
  NK_UNROLL for (int i = 0; i < 4; i++) {
    vf sum = x[i];
    NK_UNROLL for (int distance = NK_LANES / 2; distance >= 4; distance /= 2) {
      sum += (vf)vi_swap_lanes((vi)sum, distance);
    }
    folded[i] = (v4){sum[0], sum[1], sum[2], sum[3]};
  }
  v4_transpose(folded);
  return (folded[0] + folded[1]) + (folded[2] + folded[3]);
}

// With lanes along the steps. Columns past the last repeat it.
NK_INLINE void dot_columns(const product* t, prefetcher* ahead, int64_t first, const int rows) {
  const int64_t count = nk_min(t->columns - first, WIDTH);
  const float* columns[WIDTH];
  NK_UNROLL for (int j = 0; j < WIDTH; j++) {
    columns[j] = t->b + (first + nk_min(j, count - 1)) * t->column_stride;
  }
  vf sums[MR][WIDTH] = {0}, a[MR];
  NK_EACH_VECTOR(0, t->steps, {
    prefetch(ahead, WIDTH * NK_LANES);
    NK_UNROLL for (int r = 0; r < rows; r++) a[r] = vf_read(t->a + r * t->a_stride + i, n);
    NK_UNROLL for (int j = 0; j < WIDTH; j++) {
      const vf b = vf_read(columns[j] + i, n);
      NK_UNROLL for (int r = 0; r < rows; r++) sums[r][j] = vf_accumulate(sums[r][j], a[r], b);
    }
  });
  NK_UNROLL for (int r = 0; r < rows; r++) {
    const v4 four = sum_each(sums[r]);
    float* c = t->c + r * t->c_stride + first;
    count == WIDTH ? v4_store(c, four) : (void)memcpy(c, &(v4[]){four}, count * sizeof *c);
  }
}

// With lanes along the columns, n of them in each vector.
NK_INLINE void add_lines(const product* t, prefetcher* ahead, int64_t first, const int rows,
                         const int vectors, int n) {
  vf sums[MR][WIDTH] = {0}, a[MR];
  const float* line = t->b + first;
  for (int64_t step = 0; step < t->steps; step++, line += t->step_stride) {
    prefetch(ahead, vectors * NK_LANES);
    NK_UNROLL for (int r = 0; r < rows; r++) a[r] = vf_splat(t->a[r * t->a_stride + step]);
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      const vf b = vf_read(line + v * NK_LANES, n);
      NK_UNROLL for (int r = 0; r < rows; r++) sums[r][v] = vf_accumulate(sums[r][v], a[r], b);
    }
  }
  NK_UNROLL for (int r = 0; r < rows; r++) {
    float* c = t->c + r * t->c_stride + first;
    NK_UNROLL for (int v = 0; v < vectors; v++) vf_write(c + v * NK_LANES, sums[r][v], n);
  }
}

NK_INLINE void multiply_rows(const product* t, const int rows) {
  prefetcher ahead = t->ahead;
  int64_t first = 0;
  if (t->column_stride != 1) {
    for (; first < t->columns; first += WIDTH) dot_columns(t, &ahead, first, rows);
    return;
  }
  for (; first + WIDTH * NK_LANES <= t->columns; first += WIDTH * NK_LANES) {
    add_lines(t, &ahead, first, rows, WIDTH, NK_LANES);
  }
  NK_EACH_VECTOR(first, t->columns, add_lines(t, &ahead, i, rows, 1, n));
}

static void multiply(product t, int64_t rows) {
  for (; rows > 0; rows -= MR, t.a += MR * t.a_stride, t.c += MR * t.c_stride) {
    NK_UNROLL for (int count = 1; count <= MR; count++) {
      if (count == nk_min(rows, MR)) multiply_rows(&t, count);
    }
  }
}

NK_INLINE vf largest_lane(vf x) {
  NK_UNROLL for (int distance = NK_LANES / 2; distance > 0; distance /= 2) {
    x = vf_max(x, (vf)vi_swap_lanes((vi)x, distance));
  }
  return x;
}

// One block of one head.
typedef struct {
  offsets rows[MAX_ROWS];
  block block;
  survey masks;
  const float *keys, *values;
  float* partials;
  int64_t head;
} part;

NK_INLINE float* partials_of(const nk_attention_params* p, void* const* args, int64_t number) {
  return (float*)args[PARTIALS] + number * p->rows * (SUMS + p->v.depth);
}

static void open_part(part* x, const nk_attention_params* p, void* const* args, int64_t number) {
  const int64_t first = number / p->heads * BLOCK;
  x->head = number % p->heads;
  locate_rows(p, x->head, 0, p->rows, x->rows);
  x->block = (block){p, args, x->rows, p->rows, first, nk_min(p->keys - first, BLOCK)};
  x->masks = survey_masks(&x->block);
  x->keys = (const float*)args[K] + x->rows->k + first * p->k.key_stride;
  x->values = (const float*)args[V] + x->rows->v + first * p->v.key_stride;
  x->partials = partials_of(p, args, number);
}

// Turns a row's scores into weights.
static void weigh(const part* x, int64_t row, float* scores, float* partial) {
  const block* b = &x->block;
  const nk_attention_params* p = b->p;
#define SCORES vf_read(scores + i, n)
  if (p->cap != 0) NK_EACH_VECTOR(0, b->keys, vf_store(scores + i, vf_tanh(SCORES) * p->cap));
  for (int m = 0; m < p->mask_count; m++) {
    if (!x->masks.applies[m]) continue;
    float buffer[BLOCK];
    const float* mask = mask_row(b, m, row, buffer);
    const bool replaces = p->masks[m].fill != 0;
    NK_EACH_VECTOR(0, b->keys,
                   vf_store(scores + i, masked(SCORES, vf_read(mask + i, n), replaces)));
  }
  vf largest = vf_splat(-FLT_MAX), total = {0};
  NK_EACH_VECTOR(0, b->keys, largest = vf_max(vf_first(SCORES, n, -FLT_MAX), largest));
  largest = largest_lane(largest);
  const vf rate = rate_of(p);
  NK_EACH_VECTOR(0, b->keys, const vf weights = weight_of(SCORES, largest, rate);
                 vf_store(scores + i, weights); total += vf_first(weights, n, 0.0f));
#undef SCORES
  partial[LARGEST] = largest[0], partial[TOTAL] = vf_sum(total);
}

// What to prefetch while a part's keys or values are read: those of the next part. But where the
// heads lie side by side, memory is quicker if each fetches a contiguous share of the next block.
NK_INLINE prefetcher ahead_of(const part* x, const nk_attention_matrix* m, const float* own,
                              const float* next) {
  const int64_t width = x->block.p->heads * m->depth;
  if (m->depth_stride != 1 || m->key_stride != width || width > MAX_SHARED_WIDTH) {
    return lines_of(m, next);
  }
  const float* share = own + BLOCK * width + x->head * (BLOCK - 1) * m->depth;
  return (prefetcher){share, m->depth, m->depth, 0};
}

static void attend(const part* x, const part* next) {
  const nk_attention_params* p = x->block.p;
  const int64_t keys = x->block.keys, depth = p->k.depth, stride = SUMS + p->v.depth;
  float *queries = x->block.args[SCRATCH], scores[MAX_ROWS][BLOCK];
  for (int64_t row = 0; row < p->rows; row++) {
    const float* from = (const float*)x->block.args[Q] + x->rows[row].q;
    float* to = queries + row * depth;
    if (p->q_stride == 1) {
      NK_EACH_VECTOR(0, depth, vf_write(to + i, vf_read(from + i, n) * p->scale, n));
    } else {
      for (int64_t i = 0; i < depth; i++) to[i] = from[i * p->q_stride] * p->scale;
    }
  }
  multiply((product){queries, x->keys, (float*)scores, depth, BLOCK, depth, keys, p->k.depth_stride,
                     p->k.key_stride, ahead_of(x, &p->k, x->keys, next->keys)},
           p->rows);
  for (int64_t row = 0; row < p->rows; row++)
    weigh(x, row, scores[row], x->partials + row * stride);
  multiply(
      (product){(float*)scores, x->values, x->partials + SUMS, BLOCK, stride, keys, p->v.depth,
                p->v.key_stride, p->v.depth_stride, ahead_of(x, &p->v, x->values, next->values)},
      p->rows);
}

NK_KERNEL(attention_partial_f32, nk_attention_params) {
  nk_attention_params copy;
  p = with_key_count(p, args, &copy);
  const int64_t end = nk_min(range.row_end, nk_ceil_div(p->keys, BLOCK) * p->heads);
  part parts[2], *x = parts, *pending = NULL;  // A part waits until the next is known.
  for (int64_t number = range.row_begin; number < end; number++) {
    open_part(x, p, args, number);
    if (x->masks.hidden) {
      for (int64_t row = 0; row < p->rows; row++) {
        float* partial = x->partials + row * (SUMS + p->v.depth);
        partial[LARGEST] = -FLT_MAX, partial[TOTAL] = 0;
      }
      continue;
    }
    if (pending) attend(pending, x);
    pending = x, x = parts + (x == parts);
  }
  if (pending) attend(pending, pending);
  return NK_STATUS_OK;
}

// False if the row is blind.
static bool merge_row(const nk_attention_params* p, void* const* args, int64_t head, int64_t row,
                      float* output) {
  const int64_t depth = p->v.depth, blocks = nk_ceil_div(p->keys, BLOCK);
  const int64_t stride = p->heads * p->rows * (SUMS + depth);
  const float* const partials = partials_of(p, args, head) + row * (SUMS + depth);
  float largest = -FLT_MAX, total = 0, *sums = memset(args[SCRATCH], 0, depth * sizeof(float));
  for (int64_t b = 0; b < blocks; b++) {
    if (partials[b * stride + LARGEST] > largest) largest = partials[b * stride + LARGEST];
  }
  for (int64_t b = 0; b < blocks; b++) {
    const float* partial = partials + b * stride;
    if (partial[TOTAL] == 0) continue;
    const vf weight = weight_of(vf_splat(partial[LARGEST]), vf_splat(largest), rate_of(p));
    total += partial[TOTAL] * weight[0];
    NK_EACH_VECTOR(0, depth, const vf values = vf_read(partial + SUMS + i, n);
                   vf_write(sums + i, vf_fma(values, weight, vf_read(sums + i, n)), n));
  }
  const float share = 1 / total;
  for (int64_t i = 0; i < depth; i++) output[i * p->output_stride] = sums[i] * share;
  return largest > blind_level(p);
}

NK_KERNEL(attention_merge_f32, nk_attention_params) {
  nk_attention_params copy;
  p = with_key_count(p, args, &copy);
  for (int64_t head = range.row_begin; head < range.row_end; head++) {
    offsets rows[MAX_ROWS];
    locate_rows(p, head, 0, p->rows, rows);
    bool is_whole = false;
    for (int64_t row = 0; row < p->rows; row++) {
      float* output = (float*)args[OUTPUT] + rows[row].output;
      if (merge_row(p, args, head, row, output) || is_whole) continue;
      for (int64_t first = 0; first < p->keys; first += BLOCK) {
        part x;
        open_part(&x, p, args, first / BLOCK * p->heads + head);
        if (x.masks.hidden) attend(&x, &x);
      }
      is_whole = true;
      merge_row(p, args, head, row, output);
    }
  }
  return NK_STATUS_OK;
}

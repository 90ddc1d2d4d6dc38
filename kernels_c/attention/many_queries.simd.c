// Attention with an online softmax, a query in each lane.
//
// A tile of queries is transposed once. Both products then broadcast single elements of the keys or
// the values, so those may lie in any layout, and the softmax never reduces across lanes.
#include "kernels_c/attention/attention.h"

enum {
  MR = 6,
  VECTORS = NK_REGISTERS / 8 & ~1,
  TILE = VECTORS * NK_LANES,  // Queries. Every matrix of a tile has lines of this many floats.
  BAND = NK_ATTENTION_BAND,
  UNROLLED = NK_LANES == 8 ? 4 : 1,  // Lines in a turn of the loop. Measured on AVX2 alone.
};

// The next block of keys or values. Each microkernel prefetches a little: a burst would stall.
typedef struct {
  prefetcher lines;
  int64_t floats;  // That are left.
} ahead;

// C = A B, or `C * decay + A B`.
typedef struct {
  const float *a, *b, *decay;
  float* c;
  int64_t row_stride, step_stride, steps;  // The strides are A's.
  ahead* next;
} product;

NK_INLINE void multiply_line(vf (*sums)[VECTORS], const float* const* a, int64_t offset,
                             const float* b, const int rows, const int vectors) {
  vf line[VECTORS];
  NK_UNROLL for (int v = 0; v < vectors; v++) line[v] = vf_load(b + v * NK_LANES);
  NK_UNROLL for (int i = 0; i < rows; i++) {
    const vf x = vf_splat(a[i][offset]);
    NK_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] = vf_accumulate(sums[i][v], x, line[v]);
  }
}

NK_INLINE void microkernel(const product* t, const int rows, const int vectors) {
  vf sums[MR][VECTORS];
  const float *a[MR], *b = t->b;
  NK_UNROLL for (int i = 0; i < rows; i++) {
    NK_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] = (vf){0};
    a[i] = t->a + i * t->row_stride;
    NK_OPAQUE(a[i]);
  }
  const int64_t stride = t->step_stride;
  int64_t steps = t->steps, offset = 0;
  for (; UNROLLED > 1 && steps >= UNROLLED; steps -= UNROLLED) {
    NK_UNROLL for (int k = 0; k < UNROLLED; k++, offset += stride, b += TILE) {
      NK_OPAQUE(offset);
      multiply_line(sums, a, offset, b, rows, vectors);
    }
  }
  for (; steps > 0; steps--, offset += stride, b += TILE) {
    NK_OPAQUE(offset);
    multiply_line(sums, a, offset, b, rows, vectors);
  }
  float* const c = t->c;
  const float* const decay = t->decay;
  NK_UNROLL for (int i = 0; i < rows; i++) {
    NK_UNROLL for (int v = 0; v < vectors; v++) {
      float* to = c + i * TILE + v * NK_LANES;
      vf_store(to,
               decay ? vf_fma(vf_load(to), vf_load(decay + v * NK_LANES), sums[i][v]) : sums[i][v]);
    }
  }
}

NK_INLINE void multiply_rows(product t, int64_t rows, const int vectors) {
  for (int64_t taken; rows > 0; rows -= taken, t.a += taken * t.row_stride, t.c += taken * TILE) {
    if (t.next->floats > 0) {
      NK_UNROLL for (int i = 0; i < 2; i++) prefetch(&t.next->lines, 2 * LINE_FLOATS);
      t.next->floats -= 4 * LINE_FLOATS;
    }
    // Twice 4 rows keep the FMA units busy, which 6 and 2 do not.
    if (rows >= MR && rows != 8) {
      microkernel(&t, taken = MR, vectors);
    } else if (rows >= 4) {
      microkernel(&t, taken = 4, vectors);
    } else {
      microkernel(&t, taken = 1, vectors);
    }
  }
}

static void multiply(const product* t, int64_t rows, int vectors) {
  NK_UNROLL for (int v = 1; v <= VECTORS; v++) {
    if (v == vectors) multiply_rows(*t, rows, v);
  }
}

// Makes four rows, times `factor`, four lanes of a tile's lines.
NK_INLINE void rows_to_lanes(const float* const rows[4], int64_t stride, int64_t length,
                             float factor, float* lines) {
  int64_t i = 0;
  for (; stride == 1 && i + 4 <= length; i += 4) {
    v4 x[4];
    NK_UNROLL for (int r = 0; r < 4; r++) x[r] = v4_load(rows[r] + i) * factor;
    v4_transpose(x);
    NK_UNROLL for (int r = 0; r < 4; r++) v4_store(lines + (i + r) * TILE, x[r]);
  }
  for (; i < length; i++) {
    NK_UNROLL for (int r = 0; r < 4; r++) lines[i * TILE + r] = rows[r][i * stride] * factor;
  }
}

NK_INLINE void lanes_to_rows(const float* lines, v4 factors, int64_t length, int64_t stride,
                             float* const rows[4]) {
  int64_t i = 0;
  for (; stride == 1 && i + 4 <= length; i += 4) {
    v4 x[4];
    NK_UNROLL for (int r = 0; r < 4; r++) x[r] = v4_load(lines + (i + r) * TILE) * factors;
    v4_transpose(x);
    NK_UNROLL for (int r = 0; r < 4; r++) v4_store(rows[r] + i, x[r]);
  }
  for (; i < length; i++) {
    NK_UNROLL for (int r = 0; r < 4; r++) rows[r][i * stride] = lines[i * TILE + r] * factors[r];
  }
}

// Lanes past the last query repeat it.
typedef struct {
  vf largest[VECTORS], total[VECTORS];  // Of the scores so far, and of their weights.
  const offsets* rows;
  float *queries, *sums;  // The sums are of the values, times their weights.
  int vectors;
} tile;

#define EACH_SCORE(t, b)                        \
  for (int64_t key = 0; key < (b)->keys; key++) \
    for (int64_t v = 0; v < (t)->vectors; v++)

// A mask of padding is often stored with a row for each query, all the same.
static bool has_one_row(const block* b, int m, const float* first) {
  for (int64_t row = 1; row < b->row_count; row++) {
    if (repeats_mask_row(b, m, row)) continue;
    float buffer[BLOCK];
    const float* mask = mask_row(b, m, row, buffer);
    vi same = vi_splat(-1);
    NK_EACH_VECTOR(0, b->keys, same &= (vi)vf_read(mask + i, n) == (vi)vf_read(first + i, n));
    if (!vi_all(same)) return false;
  }
  return true;
}

static void apply_mask(const tile* t, const block* b, int m, vf (*scores)[VECTORS]) {
  const bool replaces = b->p->masks[m].fill != 0;
  float buffers[4][BLOCK];
  const float* first = mask_row(b, m, 0, buffers[0]);
  if (has_one_row(b, m, first)) {
    EACH_SCORE(t, b) scores[key][v] = masked(scores[key][v], vf_splat(first[key]), replaces);
    return;
  }
  vf mask[BLOCK][VECTORS];
  for (int64_t row = 0; row < b->row_count; row += 4) {
    const float* rows[4];
    for (int r = 0; r < 4; r++) rows[r] = mask_row(b, m, row + r, buffers[r]);
    rows_to_lanes(rows, 1, b->keys, 1.0f, (float*)mask + row);
  }
  EACH_SCORE(t, b) scores[key][v] = masked(scores[key][v], mask[key][v], replaces);
}

// Turns scores into weights, and says by how much the earlier ones decay. False if all are 0.
static bool weigh(tile* t, int64_t keys, vf rate, vf (*scores)[VECTORS], vf* decay) {
  vi weightless = vi_splat(-1);
  for (int v = 0; v < t->vectors; v++) {
    vf tops[4] = {t->largest[v], t->largest[v], t->largest[v], t->largest[v]}, total = {0};
    int64_t key = 0;
    for (; key + 4 <= keys; key += 4) {
      NK_UNROLL for (int i = 0; i < 4; i++) tops[i] = vf_max(scores[key + i][v], tops[i]);
    }
    for (; key < keys; key++) tops[0] = vf_max(scores[key][v], tops[0]);
    const vf largest = vf_max(vf_max(tops[0], tops[1]), vf_max(tops[2], tops[3]));
    _Pragma("GCC unroll 4") for (key = 0; key < keys; key++) {
      total += scores[key][v] = weight_of(scores[key][v], largest, rate);
    }
    decay[v] = weight_of(t->largest[v], largest, rate);
    t->total[v] = vf_fma(t->total[v], decay[v], total);
    t->largest[v] = largest;
    weightless &= total == 0.0f;
  }
  return !vi_all(weightless);
}

// A block of keys or values. It is copied when a tile first needs it: rows that lie a model's width
// apart would evict each other from the cache.
typedef struct {
  nk_attention_matrix layout;
  const float* source;
  float* copy;
  ahead next;
} operand;

static operand open_block(const nk_attention_matrix* m, const float* all, int64_t first,
                          int64_t keys, float* copy) {
  const float* source = all + first * m->key_stride;
  const int64_t next_keys = nk_min(keys - first - BLOCK, BLOCK);
  return (operand){
      *m, source, copy, {lines_of(m, source + BLOCK * m->key_stride), next_keys * m->depth}};
}

static const operand* fetched(operand* x, int64_t keys) {
  if (x->source == NULL) return x;
  nk_attention_matrix* m = &x->layout;
  const bool by_keys = m->depth_stride == 1;
  int64_t* stride = by_keys ? &m->key_stride : &m->depth_stride;
  const int64_t lines = by_keys ? keys : m->depth, length = by_keys ? m->depth : keys;
  for (int64_t line = 0; line < lines; line++) {
    const float* from = x->source + line * *stride;
    float* to = x->copy + line * length;
    NK_EACH_VECTOR(0, length, vf_write(to + i, vf_read(from + i, n), n));
  }
  *stride = length, x->source = NULL;
  return x;
}

static void attend_block(tile* t, const block* b, survey masks, operand* keys, operand* values) {
  const nk_attention_params* p = b->p;
  vf scores[BLOCK][VECTORS], decay[VECTORS];
  const nk_attention_matrix k = fetched(keys, b->keys)->layout;
  multiply(&(product){keys->copy, t->queries, NULL, (float*)scores, k.key_stride, k.depth_stride,
                      k.depth, &keys->next},
           b->keys, t->vectors);
  if (p->cap != 0) EACH_SCORE(t, b) scores[key][v] = vf_tanh(scores[key][v]) * p->cap;
  for (int m = 0; m < p->mask_count; m++) {
    if (masks.applies[m]) apply_mask(t, b, m, scores);
  }
  if (!weigh(t, b->keys, rate_of(p), scores, decay)) return;
  const nk_attention_matrix v = fetched(values, b->keys)->layout;
  multiply(&(product){values->copy, (float*)scores, (float*)decay, t->sums, v.depth_stride,
                      v.key_stride, b->keys, &values->next},
           v.depth, t->vectors);
}

static void attend(const nk_attention_params* p, void* const* args, tile* tiles, int64_t count,
                   bool skips) {
  for (tile* t = tiles; t < tiles + count; t++) {
    for (int v = 0; v < t->vectors; v++) t->largest[v] = vf_splat(-FLT_MAX), t->total[v] = (vf){0};
    memset(t->sums, 0, p->v.depth * TILE * sizeof(float));
  }
  const float *k = (const float*)args[K] + tiles->rows->k,
              *v = (const float*)args[V] + tiles->rows->v;
  float* const copies = args[SCRATCH];
  for (int64_t first = 0; first < p->keys; first += BLOCK) {
    operand keys = open_block(&p->k, k, first, p->keys, copies);
    operand values = open_block(&p->v, v, first, p->keys, copies + BLOCK * p->k.depth);
    for (tile* t = tiles; t < tiles + count; t++) {
      const block b = {
          p, args, t->rows, t->vectors * NK_LANES, first, nk_min(p->keys - first, BLOCK)};
      const survey masks = survey_masks(&b);
      if (!(skips && masks.hidden)) attend_block(t, &b, masks, &keys, &values);
    }
  }
}

// A head's rows lie a model's width apart, which the hardware does not foresee. `offset` is a field
// of the first row.
NK_INLINE void prefetch_rows(const float* all, const int64_t* offset, int64_t count,
                             int64_t length) {
  for (; count > 0; count--, offset += sizeof(offsets) / sizeof *offset) {
    for (int64_t i = 0; i < length; i += LINE_FLOATS) __builtin_prefetch(all + *offset + i, 0, 2);
  }
}

static void attend_band(const nk_attention_params* p, void* const* args, int64_t head,
                        int64_t first, int64_t count) {
  offsets rows[BAND];
  locate_rows(p, head, first, count, rows);
  for (int64_t row = count; row % NK_LANES; row++) rows[row] = rows[row - 1];

  prefetch_rows(args[Q], &rows->q, count, p->q_stride == 1 ? p->k.depth : 0);

  tile tiles[BAND / TILE], *end = tiles;
  const int64_t depths = p->k.depth + p->v.depth;
  for (int64_t row = 0; row < count; row += TILE, end++) {
    end->rows = rows + row;
    end->vectors = (int)nk_min(nk_ceil_div(count - row, NK_LANES), VECTORS);
    end->queries = (float*)args[SCRATCH] + (BLOCK + row) * depths;
    end->sums = end->queries + TILE * p->k.depth;
    for (int lane = 0; lane < end->vectors * NK_LANES; lane += 4) {
      const float* from[4];
      for (int r = 0; r < 4; r++) from[r] = (const float*)args[Q] + end->rows[lane + r].q;
      rows_to_lanes(from, p->q_stride, p->k.depth, p->scale, end->queries + lane);
    }
  }
  prefetch_rows(args[OUTPUT], &rows->output, count, p->output_stride == 1 ? p->v.depth : 0);
  attend(p, args, tiles, end - tiles, true);

  for (tile* t = tiles; t < end; t++) {
    vi sees = vi_splat(-1);
    for (int v = 0; v < t->vectors; v++) sees &= t->largest[v] > blind_level(p);
    if (!vi_all(sees)) attend(p, args, t, 1, false);
    for (int lane = 0; lane < t->vectors * NK_LANES; lane += 4) {
      float* to[4];
      for (int r = 0; r < 4; r++) to[r] = (float*)args[OUTPUT] + t->rows[lane + r].output;
      const v4 shares = 1.0f / v4_load((float*)t->total + lane);
      lanes_to_rows(t->sums + lane, shares, p->v.depth, p->output_stride, to);
    }
  }
}

NK_TILED_KERNEL(attention_f32, nk_attention_params, TILE, 1) {
  nk_attention_params copy;
  p = with_key_count(p, args, &copy);
  for (int64_t head = range.channel_begin; head < range.channel_end; head++) {
    for (int64_t row = range.row_begin; row < range.row_end; row += BAND) {
      attend_band(p, args, head, row, nk_min(range.row_end - row, BAND));
    }
  }
  return NK_STATUS_OK;
}

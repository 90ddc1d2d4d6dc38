// What the attention kernels share: finding rows, reading masks, and the softmax's weights.
#ifndef NK_ATTENTION_H
#define NK_ATTENTION_H

#include <float.h>

#include "kernels_c/attention/params.h"
#include "kernels_c/simd/lanes.h"
#include "kernels_c/simd/shuffles.h"

enum { Q, K, V, MASKS, KEY_COUNT = MASKS + NK_ATTENTION_MAX_MASKS, OUTPUT, SCRATCH, PARTIALS };
enum { BLOCK = NK_ATTENTION_BLOCK };

// A mask this low hides a key, which then need not be read: to have any weight, its score would
// have to pass 5e7, where a float32 cannot tell e^4 from 1. Adding -1e4 proves nothing, so such
// keys are scored.
#define HIDING -1e8f
// A mask this high may cancel one that hides.
#define LIFTING (-HIDING / 8)

// The last mask hides with a milder fill too, since that is then the score, whatever the key.
NK_INLINE float hiding_level(const nk_attention_params* p, int64_t m) {
  const float fill = m >= 0 && m == p->mask_count - 1 ? p->masks[m].fill : 0;
  return fill > HIDING && fill * p->beta <= -256 ? fill : HIDING;
}

// A row whose largest score is this low sees no key. Its hidden keys count, so none is skipped.
NK_INLINE float blind_level(const nk_attention_params* p) {
  return hiding_level(p, p->mask_count - 1) / 4;
}

typedef nk_attention_offsets offsets;
typedef float v4 __attribute__((vector_size(16)));

// The parameters with the number of keys that this run has, in `copy` if that is another.
NK_INLINE const nk_attention_params* with_key_count(const nk_attention_params* p, void* const* args,
                                                    nk_attention_params* copy) {
  if (args[KEY_COUNT] == NULL) return p;
  *copy = *p, copy->keys = *(const int32_t*)args[KEY_COUNT];
  return copy;
}

NK_INLINE void advance(offsets* at, const offsets* step, int64_t times) {
  at->q += step->q * times, at->k += step->k * times, at->v += step->v * times;
  at->output += step->output * times;
  for (int m = 0; m < NK_ATTENTION_MAX_MASKS; m++) at->masks[m] += step->masks[m] * times;
}

// Where `count` positions on the axes lie, from position `first` on.
static void locate(const nk_attention_axes* axes, offsets at, int64_t first, int64_t count,
                   offsets* found) {
  int64_t index[NK_ATTENTION_MAX_AXES];
  for (int axis = 0; axis < axes->count; first /= axes->sizes[axis++]) {
    index[axis] = first % axes->sizes[axis];
    advance(&at, &axes->strides[axis], index[axis]);
  }
  for (int64_t i = 0; i < count; i++) {
    found[i] = at;
    for (int axis = 0; axis < axes->count; axis++) {
      advance(&at, &axes->strides[axis], 1);
      if (++index[axis] < axes->sizes[axis]) break;
      advance(&at, &axes->strides[axis], -index[axis]);
      index[axis] = 0;
    }
  }
}

static void locate_rows(const nk_attention_params* p, int64_t head, int64_t first, int64_t count,
                        offsets* rows) {
  locate(&p->head_axes, (offsets){0}, head, 1, rows);
  locate(&p->row_axes, rows[0], first, count, rows);
}

// Some consecutive keys, and the rows that attend to them.
typedef struct {
  const nk_attention_params* p;
  void* const* args;
  const offsets* rows;
  int64_t row_count, first_key, keys;
} block;

// A row of a mask as floats, in place or in `buffer`. Booleans become their fill, or 0.
NK_INLINE const float* mask_row(const block* b, int m, int64_t row, float buffer[BLOCK]) {
  const nk_attention_mask mask = b->p->masks[m];
  const int64_t start = b->rows[row].masks[m] + b->first_key * mask.key_stride;
  if (mask.fill == 0) {
    const float* floats = (const float*)b->args[MASKS + m] + start;
    if (mask.key_stride == 1) return floats;
    for (int64_t i = 0; i < b->keys; i++) buffer[i] = floats[i * mask.key_stride];
    return buffer;
  }
  const int8_t* bytes = (const int8_t*)b->args[MASKS + m] + start;
  int8_t gathered[BLOCK];
  if (mask.key_stride != 1) {
    for (int64_t i = 0; i < b->keys; i++) gathered[i] = bytes[i * mask.key_stride];
    bytes = gathered;
  }
  const vi flip = vi_splat(-mask.fills_where), fill = (vi)vf_splat(mask.fill);
  NK_EACH_VECTOR(0, b->keys,
                 vf_store(buffer + i, (vf)(((vi_read_i8(bytes + i, n) == 0) ^ flip) & fill)));
  return buffer;
}

NK_INLINE bool repeats_mask_row(const block* b, int m, int64_t row) {
  return row > 0 && b->rows[row].masks[m] == b->rows[row - 1].masks[m];
}

static bool any_mask_lifts(const block* b) {
  vi is_low = vi_splat(-1);
  for (int m = 0; m < b->p->mask_count; m++) {
    for (int64_t row = 0; row < b->row_count; row++) {
      if (b->p->masks[m].fill != 0 || repeats_mask_row(b, m, row)) continue;
      float buffer[BLOCK];
      const float* mask = mask_row(b, m, row, buffer);
      NK_EACH_VECTOR(0, b->keys, is_low &= vf_first(vf_read(mask + i, n), n, 0.0f) < LIFTING);
    }
  }
  return !vi_all(is_low);
}

typedef struct {
  bool hidden;                           // No row sees any of the keys.
  bool applies[NK_ATTENTION_MAX_MASKS];  // The mask is not all zeros.
} survey;

static survey survey_masks(const block* b) {
  survey found = {0};
  for (int m = 0; m < b->p->mask_count; m++) {
    const float level = hiding_level(b->p, m);
    vi bits = {0}, hides = vi_splat(-1);
    for (int64_t row = 0; row < b->row_count; row++) {
      if (repeats_mask_row(b, m, row)) continue;
      float buffer[BLOCK];
      const float* mask = mask_row(b, m, row, buffer);
      NK_EACH_VECTOR(0, b->keys, {
        __builtin_prefetch(mask + BLOCK + i, 0, 2);  // There are too many rows for the hardware.
        const vf x = vf_read(mask + i, n);
        bits |= (vi)x, hides &= vf_first(x, n, level) <= level;
      });
      if (row == 0 && !vi_all(hides) && !vi_all((vf)bits == 0.0f)) break;
    }
    found.applies[m] = !vi_all((vf)bits == 0.0f);
    const float fill = b->p->masks[m].fill;  // A mild one may uncover what an earlier mask hid.
    found.hidden = vi_all(hides) || (found.hidden && (fill == 0 || fill <= level));
  }
  if (found.hidden && b->p->mask_count > 1) found.hidden = !any_mask_lifts(b);
  return found;
}

NK_INLINE vf masked(vf scores, vf mask, bool replaces) {
  return replaces ? vf_select(mask == 0.0f, scores, mask) : scores + mask;
}

// exp(beta * (score - largest)) as a power of 2, where `rate` is beta / ln 2. That takes two thirds
// of the work of vf_exp, and adds no more error than rounding the score did. It is 0 below 2^-126.
NK_INLINE vf weight_of(vf score, vf largest, vf rate) {
  const vf x = vf_max(vf_splat(-127.0f), (score - largest) * rate);
  const vf shift = vf_splat(0x1.8p23f + 127), shifted = x + shift;
  const vf power = (vf)((nk_bits)shifted << 23);
  return power * NK_POLYNOMIAL(x - (shifted - shift), 0.00132647273f, 0.00967151299f, 0.0555073358f,
                               0.240222424f, 0.693147004f, 1);
}

NK_INLINE vf rate_of(const nk_attention_params* p) { return vf_splat(p->beta * 0x1.715476p0f); }

enum { LINE_FLOATS = 16 };  // Of the cache.

// Prefetches lines of floats in the order of their addresses, which memory serves soonest.
typedef struct {
  const float* line;
  int64_t length, stride, done;
} prefetcher;

NK_INLINE void prefetch(prefetcher* f, const int count) {
  NK_UNROLL for (int i = 0; i < count; i += LINE_FLOATS)
      __builtin_prefetch(f->line + f->done + i, 0, 2);
  if ((f->done += count) >= f->length) f->line += f->stride, f->done = 0;
}

// Of a block of keys or values.
NK_INLINE prefetcher lines_of(const nk_attention_matrix* m, const float* first) {
  if (m->depth_stride == 1) return (prefetcher){first, m->depth, m->key_stride, 0};
  return (prefetcher){first, BLOCK, m->depth_stride, 0};
}

NK_INLINE v4 v4_load(const float* from) {
  v4 x;
  memcpy(&x, from, sizeof x);
  return x;
}

NK_INLINE void v4_store(float* to, v4 x) { memcpy(to, &x, sizeof x); }

NK_INLINE void v4_transpose(v4 x[4]) {
  v16 bytes[4] = {(v16)x[0], (v16)x[1], (v16)x[2], (v16)x[3]};
  transpose_vectors(bytes, 4, 4, sizeof(float));
  NK_UNROLL for (int i = 0; i < 4; i++) x[i] = (v4)bytes[i];
}

#endif

// Parameters of the attention kernels. Read by cffi. Strides count elements.
#ifndef NK_ATTENTION_PARAMS_H
#define NK_ATTENTION_PARAMS_H

#include <stdint.h>

typedef enum {
  NK_ATTENTION_MAX_MASKS = 2,
  NK_ATTENTION_MAX_AXES = 8,
  NK_ATTENTION_FEW_ROWS = 12,  // The most that attention_partial_f32 takes.
  NK_ATTENTION_BLOCK = 64,     // Keys that are taken, or skipped, together.
  NK_ATTENTION_BAND = 256,     // Queries that attention_f32 takes through the keys together.
} nk_attention_size;

// A place in each operand, or a step in each.
typedef struct {
  int64_t q, k, v, output, masks[NK_ATTENTION_MAX_MASKS];
} nk_attention_offsets;

// Axes that are numbered as one, the innermost first.
typedef struct {
  int64_t count, sizes[NK_ATTENTION_MAX_AXES];
  nk_attention_offsets strides[NK_ATTENTION_MAX_AXES];
} nk_attention_axes;

// Keys or values. One of the strides is 1.
typedef struct {
  int64_t depth, key_stride, depth_stride;
} nk_attention_matrix;

// Floats that are added to the scores or, if `fill` is not 0, booleans: `fill` then replaces the
// score wherever the boolean is `fills_where`.
typedef struct {
  int64_t key_stride;
  float fill;
  int32_t fills_where;
} nk_attention_mask;

// softmax(beta * masks(scores)) v, where a score is `scale * q k`, or `cap` times its tanh if `cap`
// is not 0. The `rows` of a head are all the queries that share its keys and values.
//
// Every kernel takes (q, k, v, mask, mask, key count, output, scratch, partials), without those it
// has no use for. The key count is NULL, or an int32 from 1 to `keys` that stands in for that. With
// D for the two depths together:
//
// attention_f32 computes a range of rows, and of heads as its channels. Its scratch holds
// D * (BLOCK + BAND) floats.
//
// attention_partial_f32 is for few rows. Its range's rows number [blocks, heads], and for each it
// writes [rows, 2 + the values' depth] floats of `partials`. attention_merge_f32 then makes the
// output of a range of heads. The scratch of both holds D * rows floats.
typedef struct {
  int64_t heads, rows, keys;
  nk_attention_axes head_axes, row_axes;
  nk_attention_matrix k, v;
  int64_t q_stride, output_stride;  // Along the depth.
  int64_t mask_count;
  nk_attention_mask masks[NK_ATTENTION_MAX_MASKS];
  float scale, cap, beta;
} nk_attention_params;

#endif

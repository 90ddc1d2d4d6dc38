// Parameters of the kernels that select among boxes. Read by cffi.
#ifndef NK_DETECTION_PARAMS_H
#define NK_DETECTION_PARAMS_H

#include <stdint.h>

typedef struct {
  float corners[4];  // y1, x1, y2, x2
  float score;
  int32_t index, label;
} nk_candidate;

typedef struct {
  float score;
  int32_t index;
  int32_t picks_seen;  // How many picks have already decayed the score.
} nk_queued_box;

// detect(scores, deltas, anchors, work) -> scores, boxes, labels, counts. Rows are images.
// `work` holds `anchors + limit` candidates. The primitive Detect explains the other fields.
typedef struct {
  int64_t anchors, classes, delta_stride, rows;
  float scales[4];
  float min_score, iou_threshold;
  int32_t first_class, first_label;
  int32_t limit, limit_per_class;
  int32_t labels_per_box, rows_per_box, count_per_box;
} nk_detect_params;

// suppress(boxes, scores, iou_threshold, score_threshold, sigma, work) -> indices, scores, count.
// `work` holds `boxes` queued boxes. See `Suppress` for `is_plain`.
typedef struct {
  int64_t boxes, limit;
  int32_t is_plain;
} nk_suppress_params;

#endif

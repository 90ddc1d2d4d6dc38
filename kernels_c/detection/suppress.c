#include <math.h>
#include <string.h>

#include "kernels_c/detection/params.h"
#include "kernels_c/kernel.h"

NK_INLINE float lower(float a, float b) { return a < b ? a : b; }
NK_INLINE float higher(float a, float b) { return a > b ? a : b; }

static float overlap(const float* a, const float* b) {
  const float height = lower(a[2], b[2]) - higher(a[0], b[0]);
  const float width = lower(a[3], b[3]) - higher(a[1], b[1]);
  if (!(height > 0 && width > 0)) return 0;
  const float shared = height * width;
  return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared);
}

static bool ranks_before(const nk_candidate* a, const nk_candidate* b) {
  return a->score > b->score || (a->score == b->score && a->index < b->index);
}

// Moves the picks to the front, best first, and returns how many there are.
static int64_t select_greedily(nk_candidate* candidates, int64_t count, int64_t limit,
                               float iou_threshold) {
  int64_t picked = 0;
  for (; picked < count && picked < limit; picked++) {
    int64_t best = picked;
    for (int64_t i = picked + 1; i < count; i++) {
      if (ranks_before(&candidates[i], &candidates[best])) best = i;
    }
    const nk_candidate pick = candidates[best];
    candidates[best] = candidates[picked];
    candidates[picked] = pick;
    for (int64_t i = count - 1; i > picked; i--) {
      const bool stays = overlap(pick.corners, candidates[i].corners) < iou_threshold;
      if (!stays) candidates[i] = candidates[--count];
    }
  }
  return picked;
}

NK_INLINE bool waits_for(nk_queued_box a, nk_queued_box b, bool by_index) {
  return a.score < b.score || (by_index && a.score == b.score && a.index > b.index);
}

// A binary heap. It sifts as TFLite's queue does, so that without `by_index` ties break alike.
static void heap_push(nk_queued_box* heap, int64_t hole, nk_queued_box box, bool by_index) {
  for (; hole > 0 && waits_for(heap[(hole - 1) / 2], box, by_index); hole = (hole - 1) / 2) {
    heap[hole] = heap[(hole - 1) / 2];
  }
  heap[hole] = box;
}

// Sifts the hole at the top down to a leaf, and the last box up from there. `rest` boxes remain.
static nk_queued_box heap_pop(nk_queued_box* heap, int64_t rest, bool by_index) {
  const nk_queued_box top = heap[0];
  int64_t hole = 0;
  for (int64_t child = 1; child < rest; hole = child, child = 2 * child + 1) {
    if (child + 1 < rest && !waits_for(heap[child + 1], heap[child], by_index)) child++;
    heap[hole] = heap[child];
  }
  heap_push(heap, hole, heap[rest], by_index);
  return top;
}

// The boxes may be given by either pair of opposite corners.
static float unordered_overlap(const float* a, const float* b) {
  float corners[2][4];
  for (int axis = 0; axis < 2; axis++) {
    corners[0][axis] = lower(a[axis], a[axis + 2]);
    corners[1][axis] = lower(b[axis], b[axis + 2]);
    corners[0][axis + 2] = higher(a[axis], a[axis + 2]);
    corners[1][axis + 2] = higher(b[axis], b[axis + 2]);
  }
  return overlap(corners[0], corners[1]);
}

NK_KERNEL(suppress, nk_suppress_params) {
  const float(*boxes)[4] = (const float(*)[4])args[0];
  const float* scores = args[1];
  const float iou_threshold = *(const float*)args[2], score_threshold = *(const float*)args[3];
  // A denormal sigma counts as 0, as in TFLite. Its reciprocal would overflow.
  const float given = *(const float*)args[4], sigma = fabsf(given) < 0x1p-126f ? 0 : given;
  nk_queued_box* heap = args[5];
  int32_t* picked_indices = memset(args[6], p->is_plain ? -1 : 0, p->limit * sizeof(int32_t));
  float* picked_scores = memset(args[7], 0, p->limit * sizeof(float));
  if (!(sigma >= 0)) return NK_STATUS_VALUE_OUT_OF_DOMAIN;

  int64_t waiting = 0;
  for (int32_t i = 0; i < p->boxes; i++) {
    if (!(scores[i] > score_threshold)) continue;
    heap_push(heap, waiting++, (nk_queued_box){scores[i], i, 0}, p->is_plain);
  }
  const int64_t limit = nk_min(p->limit, waiting);
  int32_t count = 0;
  while (waiting > 0 && count < limit) {
    const nk_queued_box box = heap_pop(heap, --waiting, p->is_plain);
    float score = box.score;
    for (int32_t i = count - 1; i >= box.picks_seen && score > score_threshold; i--) {
      const float iou = unordered_overlap(boxes[box.index], boxes[picked_indices[i]]);
      if (sigma > 0 && !p->is_plain) score *= expf(-0.5f / sigma * iou * iou);
      if (p->is_plain ? iou > iou_threshold : iou >= iou_threshold) score = -INFINITY;
    }
    if (!(score > score_threshold)) continue;
    // As in TFLite a pick returns to the queue too, and leaves it by overlapping itself.
    if (!p->is_plain) heap_push(heap, waiting++, (nk_queued_box){score, box.index, count}, false);
    if (score == box.score) {
      picked_indices[count] = box.index;
      picked_scores[count++] = score;
    }
  }
  *(int32_t*)args[8] = count;
  return NK_STATUS_OK;
}

// The inputs and outputs of `detect` for one image.
typedef struct {
  const float *scores, *deltas, *anchors;
  nk_candidate* work;
  float *found_scores, *found_boxes;
  int32_t* found_labels;
} image;

static void decode_box(const nk_detect_params* p, const image* in, nk_candidate* box) {
  const float* delta = in->deltas + box->index * p->delta_stride;
  const float* anchor = in->anchors + (int64_t)box->index * 4;
  for (int axis = 0; axis < 2; axis++) {
    const float centre = delta[axis] / p->scales[axis] * anchor[2 + axis] + anchor[axis];
    const float half = expf(delta[2 + axis] / p->scales[2 + axis]) * anchor[2 + axis] / 2;
    box->corners[axis] = centre - half;
    box->corners[2 + axis] = centre + half;
  }
}

// Selects among the anchors by their best score in the classes from `first` to before `end`.
static int64_t select_anchors(const nk_detect_params* p, const image* in, int64_t first,
                              int64_t end, int64_t limit) {
  int64_t count = 0;
  for (int32_t anchor = 0; anchor < p->anchors; anchor++) {
    const float* scores = in->scores + anchor * p->classes;
    // Four running maxima, so that one comparison need not wait for the last.
    float best[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    int64_t c = first;
    for (; c + 4 <= end; c += 4) {
      for (int i = 0; i < 4; i++) best[i] = higher(scores[c + i], best[i]);
    }
    for (; c < end; c++) best[0] = higher(scores[c], best[0]);
    const float score = higher(higher(best[0], best[1]), higher(best[2], best[3]));
    if (score < p->min_score) continue;
    in->work[count] = (nk_candidate){.score = score, .index = anchor, .label = (int32_t)first};
    decode_box(p, in, &in->work[count++]);
  }
  return select_greedily(in->work, count, limit, p->iou_threshold);
}

static void report(const nk_detect_params* p, const image* out, int64_t row,
                   const nk_candidate* box) {
  out->found_scores[row] = box->score;
  memcpy(out->found_boxes + row * 4, box->corners, sizeof box->corners);
  out->found_labels[row] = box->label - p->first_class + p->first_label;
}

static int64_t detect_per_class(const nk_detect_params* p, const image* io) {
  nk_candidate* best = io->work + p->anchors;  // In order of score, then of class.
  int64_t count = 0;
  for (int64_t c = p->first_class; c < p->classes; c++) {
    const int64_t picks = select_anchors(p, io, c, c + 1, nk_min(p->limit_per_class, p->limit));
    for (int64_t i = 0; i < picks; i++) {
      int64_t place = count;
      for (; place > 0 && best[place - 1].score < io->work[i].score; place--) {
        if (place < p->limit) best[place] = best[place - 1];
      }
      if (place < p->limit) best[place] = io->work[i];
      count = nk_min(count + 1, p->limit);
    }
  }
  for (int64_t row = 0; row < count; row++) report(p, io, row, &best[row]);
  return count;
}

static int64_t detect_by_best_class(const nk_detect_params* p, const image* io) {
  const int64_t picks = select_anchors(p, io, p->first_class, p->classes, p->limit);
  for (int64_t i = 0; i < picks; i++) {
    nk_candidate box = io->work[i];
    const float* scores = io->scores + box.index * p->classes;
    nk_candidate previous = {.score = INFINITY, .index = -1};
    for (int64_t rank = 0; rank < p->labels_per_box; rank++) {
      nk_candidate next = {.score = -INFINITY, .index = (int32_t)p->classes - 1};
      for (int32_t c = p->first_class; c < p->classes; c++) {
        const nk_candidate other = {.score = scores[c], .index = c};
        if (ranks_before(&previous, &other) && ranks_before(&other, &next)) next = other;
      }
      previous = next;
      box.score = next.score;
      box.label = next.index;
      report(p, io, i * p->rows_per_box + rank, &box);
    }
  }
  return picks * p->count_per_box;
}

NK_KERNEL(detect, nk_detect_params) {
  for (int64_t n = range.row_begin; n < range.row_end; n++) {
    const image io = {
        .scores = (const float*)args[0] + n * p->anchors * p->classes,
        .deltas = (const float*)args[1] + n * p->anchors * p->delta_stride,
        .anchors = args[2],
        .work = args[3],
        .found_scores = memset((float*)args[4] + n * p->rows, 0, p->rows * sizeof(float)),
        .found_boxes = memset((float*)args[5] + n * p->rows * 4, 0, p->rows * sizeof(float[4])),
        .found_labels = memset((int32_t*)args[6] + n * p->rows, 0, p->rows * sizeof(int32_t)),
    };
    const int64_t count =
        p->limit_per_class ? detect_per_class(p, &io) : detect_by_best_class(p, &io);
    ((int32_t*)args[7])[n] = (int32_t)count;
  }
  return NK_STATUS_OK;
}

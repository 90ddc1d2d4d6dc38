"""The last stage of single-shot detectors. Boxes are (y1, x1, y2, x2)."""

import heapq
import math
from dataclasses import dataclass, field

import numpy as np

from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.ops.defs import boxes
from nnapi_shim.ops.defs.boxes import check_shape, real32
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    F32,
    FLOATS,
    I32,
    QUANT8,
    Slot,
    flag,
    float_scalar,
    parameter,
    trailing,
)
from nnapi_shim.ops.schema.table import Op
from nnapi_shim.primitives.detection import Detect

_SCALES = ("scale_y", "scale_x", "scale_h", "scale_w")


def detector(call: Call) -> Detect:
    """The parameters, with the small differences between Android and TFLite (extended) resolved."""
    first_class = 1 if call.classes is None else call.scores.shape[2] - call.classes
    candidates = call.scores.shape[2] - first_class
    score, iou = np.float32(call.score_threshold), np.float32(call.iou_threshold)
    # Android keeps a score above its threshold, TFLite an equal one too. Likewise for overlaps.
    if call.extended:
        iou = np.nextafter(iou, np.float32(np.inf))
    else:
        score = max(np.nextafter(score, np.float32(np.inf)), np.finfo(np.float32).tiny)
    labels = min(call.classes_per_detection, candidates)
    return Detect(
        scales=tuple(getattr(call, name) for name in _SCALES),
        least_score=float(score),
        iou_threshold=float(iou),
        first_class=first_class,
        first_label=first_class if call.background_in_label else 0,
        limit=call.limit,
        limit_per_class=call.limit_per_class if call.per_class else 0,
        labels_per_box=labels,
        rows_per_box=call.classes_per_detection if call.extended else labels,
        count_per_box=1 if call.extended else labels,
    )


def _detect_shape(call: Call) -> list[Shape]:
    for name in ("scores", "deltas"):
        call.require(getattr(call, name).rank == 3, name, "must have rank 3")
    images, anchors, classes = call.scores.shape
    call.require(call.scores.size, "scores", "may not be empty")
    if call.classes is None:
        call.require(classes > 1, "scores", "must have a class besides the background")
    else:
        call.require(classes - call.classes in (0, 1), "classes", "does not match the scores")
    check_shape(call, "deltas", images, anchors, max(call.deltas.shape[2], 4))
    check_shape(call, "anchors", anchors, 4)
    counts = ["limit_per_class"] if call.per_class else []
    counts += ["classes_per_detection"] if call.extended or not call.per_class else []
    for name in (*_SCALES, *counts):
        call.require(getattr(call, name) > 0, name, "must be positive")
    call.require(call.iou_threshold >= 0, "iou_threshold", "may not be negative")
    call.require(
        call.extended or call.score_threshold >= 0, "score_threshold", "may not be negative"
    )
    rows = call.limit * (call.classes_per_detection if "classes_per_detection" in counts else 1)
    return [(images, rows), (images, rows, 4), (images, rows), (images,)]


def _detections(op: Detect, scores: Array, corners: Array) -> dict[int, tuple[float, int, int]]:
    """The (score, box, class) in each row of the outputs that is used."""

    def pick(of: Array, limit: int) -> list[tuple[int, float]]:
        candidates = np.flatnonzero(of >= np.float32(op.least_score))
        return boxes.suppress(corners, of, candidates, limit, boxes.below(op.iou_threshold))

    if op.limit_per_class:
        best = boxes.best_of_all_classes(
            scores, op.first_class, op.limit, lambda c: pick(scores[:, c], op.limit_per_class)
        )
        return dict(enumerate(best))
    ranking = np.argsort(-scores[:, op.first_class :], kind="stable") + op.first_class
    return {
        place * op.rows_per_box + rank: (scores[box, c], box, c)
        for place, (box, _) in enumerate(pick(scores[:, op.first_class :].max(axis=1), op.limit))
        for rank, c in enumerate(ranking[box, : op.labels_per_box])
    }


def _detect(call: Call) -> list[Array]:
    op = detector(call)
    anchors = real32(call.anchors)
    deltas = real32(call.deltas)[..., :4] / np.array(op.scales, np.float32)
    centres = deltas[..., :2] * anchors[:, 2:] + anchors[:, :2]
    halves = np.exp(deltas[..., 2:]) * anchors[:, 2:] / 2
    corners = np.concatenate([centres - halves, centres + halves], axis=-1)

    scores, found_boxes, labels, counts = (np.zeros(t.shape) for t in call.node.outputs)
    for image, class_scores in enumerate(real32(call.scores)):
        found = _detections(op, class_scores, corners[image])
        for row, (score, box, c) in found.items():
            scores[image, row], found_boxes[image, row] = score, corners[image, box]
            labels[image, row] = c - op.first_class + op.first_label
        picked = len(found) // op.labels_per_box * op.count_per_box if op.labels_per_box else 0
        counts[image] = len(found) if op.limit_per_class else picked
    return [scores, found_boxes, labels, counts]


def _float_result(lead: OperandCode) -> OperandCode:
    return F32 if lead in QUANT8 else lead


Op(
    code=OperationCode.DETECTION_POSTPROCESSING,
    types=FLOATS,
    extended_types=QUANT8,
    inputs=(
        Slot("scores"),
        Slot("deltas", extended_types=(F32, *QUANT8)),
        Slot("anchors", extended_types=(F32, *QUANT8)),
        *(parameter(name, float_scalar) for name in _SCALES),
        flag("per_class"),
        parameter("limit", minimum=1),
        parameter("classes_per_detection"),
        parameter("limit_per_class"),
        parameter("score_threshold", float_scalar),
        parameter("iou_threshold", float_scalar),
        flag("background_in_label"),
        trailing(parameter("classes", minimum=1), extended_only=True),
    ),
    outputs=(
        Slot("output_scores", _float_result),
        Slot("output_boxes", _float_result),
        Slot("output_classes", I32),
        Slot("output_counts", I32),
    ),
    shape=_detect_shape,
    reference=_detect,
)

_THRESHOLDS = ("iou_threshold", "score_threshold", "sigma")


def _suppress_shape(call: Call) -> list[Shape]:
    check_shape(call, "scores", call.scores.size)
    check_shape(call, "boxes", call.scores.size, 4)
    for name in _THRESHOLDS:
        call.require(getattr(call, name).size == 1, name, "must be a single value")
    call.require(np.size(call.limit) == 1, "limit", "must be a single value")
    limit = int(np.ravel(call.limit)[0])
    return [(limit,), (limit,), ()]


@dataclass(order=True)
class _Queued:
    """Ordered by score alone. `heapq` then moves, and so breaks ties, as TFLite's queue does."""

    negated_score: np.float32
    index: int = field(compare=False)
    picks_seen: int = field(compare=False)


def _suppress(call: Call) -> list[Array]:
    iou_threshold, score_threshold, sigma = (getattr(call, n).array.flat[0] for n in _THRESHOLDS)
    if abs(sigma) < np.finfo(np.float32).tiny:  # TFLite flushes denormals.
        sigma = np.float32(0)
    boxes.check_values(call, sigma >= 0, "sigma", "may not be negative")
    decay = np.float32(-0.5) / sigma if sigma > 0 else np.float32(0)
    corners = np.sort(call.boxes.array.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    queue: list[_Queued] = []
    for index in np.flatnonzero(call.scores.array > score_threshold).tolist():
        heapq.heappush(queue, _Queued(-call.scores.array[index], index, 0))

    limit, candidates = call.indices.size, len(queue)
    picks: list[tuple[int, float]] = []
    while queue and len(picks) < min(limit, candidates):
        box = heapq.heappop(queue)
        unseen = [index for index, _ in reversed(picks[box.picks_seen :])]
        overlaps = boxes.overlap(corners[box.index], corners[unseen])
        score = math.prod(np.exp(decay * overlaps * overlaps), start=-box.negated_score)
        if score > score_threshold and not (overlaps >= iou_threshold).any():
            # A pick returns to the queue too, and leaves it by overlapping itself.
            heapq.heappush(queue, _Queued(-score, box.index, len(picks)))
            if score == -box.negated_score:
                picks.append((box.index, float(score)))
    indices, scores = np.array(picks + [(0, 0.0)] * (limit - len(picks))).reshape(-1, 2).T
    return [indices, scores, np.array(len(picks))]


Op(
    code=OperationCode.NON_MAX_SUPPRESSION,
    types=(F32,),
    inputs=(
        Slot("boxes"),
        Slot("scores"),
        parameter("limit", I32, minimum=0),
        *map(Slot, _THRESHOLDS),
    ),
    outputs=(Slot("indices", I32), Slot("output_scores"), Slot("count", I32)),
    shape=_suppress_shape,
    reference=_suppress,
)

"""The last stage of single-shot detectors. Boxes are (y1, x1, y2, x2)."""

import numpy as np

from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.boxes import plain_suppress, soft_suppress
from nnapi_shim.ops.defs import boxes
from nnapi_shim.ops.defs.boxes import check_shape, real32
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    F32,
    FLOATS,
    I32,
    QUANT8,
    Slot,
    dialect,
    flag,
    float_scalar,
    parameter,
    trailing,
)
from nnapi_shim.ops.schema.table import Op
from nnapi_shim.primitives.detection import Detect

_SCALES = ("scale_y", "scale_x", "scale_h", "scale_w")


def detector(call: Call) -> Detect:
    """The parameters, with the dialects resolved."""
    first_class = 1 if call.classes is None else call.scores.shape[2] - call.classes
    candidates = call.scores.shape[2] - first_class
    score, iou = np.float32(call.score_threshold), np.float32(call.iou_threshold)
    if call.keeps_ties:  # Keeps a box whose score or overlap equals the threshold.
        iou = np.nextafter(iou, np.float32(np.inf))
    else:
        score = max(np.nextafter(score, np.float32(np.inf)), np.finfo(np.float32).tiny)
    labels = min(call.classes_per_detection, candidates)
    return Detect(
        scales=tuple(getattr(call, name) for name in _SCALES),
        min_score=float(score),
        iou_threshold=float(iou),
        first_class=first_class,
        first_label=first_class if call.background_in_label else 0,
        limit=call.limit,
        limit_per_class=call.limit_per_class if call.per_class else 0,
        labels_per_box=labels,
        rows_per_box=call.classes_per_detection if call.pads_classes else labels,
        count_per_box=1 if call.pads_classes else labels,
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
    counts += ["classes_per_detection"] if call.pads_classes or not call.per_class else []
    for name in (*_SCALES, *counts):
        call.require(getattr(call, name) > 0, name, "must be positive")
    call.require(call.iou_threshold >= 0, "iou_threshold", "may not be negative")
    call.require(
        call.extended or call.score_threshold >= 0, "score_threshold", "may not be negative"
    )
    rows = call.limit * (call.classes_per_detection if "classes_per_detection" in counts else 1)
    return [(images, rows), (images, rows, 4), (images, rows), (images,)]


def _detect(call: Call) -> list[Array]:
    scores, deltas, anchors = map(real32, (call.scores, call.deltas, call.anchors))
    return detector(call).detect(scores, deltas, anchors, [t.shape for t in call.node.outputs])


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
        # With `pads_classes` each box counts once, and has `classes_per_detection` rows.
        dialect("keeps_ties", "pads_classes"),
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


def _suppress(call: Call) -> list[Array]:
    thresholds = [getattr(call, name).array.flat[0] for name in _THRESHOLDS]
    is_valid = thresholds[-1] > -np.finfo(np.float32).tiny  # TFLite flushes denormals.
    boxes.check_values(call, is_valid, "sigma", "may not be negative")
    suppress = plain_suppress if call.is_plain else soft_suppress
    return suppress(call.boxes.array, call.scores.array, call.indices.size, thresholds)


Op(
    code=OperationCode.NON_MAX_SUPPRESSION,
    types=(F32,),
    inputs=(
        Slot("boxes"),
        Slot("scores"),
        parameter("limit", I32, minimum=0),
        *map(Slot, _THRESHOLDS),
        dialect("is_plain"),  # ONNX's rules, in place of TFLite's.
    ),
    outputs=(Slot("indices", I32), Slot("output_scores"), Slot("count", I32)),
    shape=_suppress_shape,
    reference=_suppress,
)

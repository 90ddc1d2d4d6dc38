"""The region-proposal operations of two-stage detectors. Boxes are (x1, y1, x2, y2)."""

import itertools
from functools import partial

import numpy as np

from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.boxes import below, best_of_all_classes, suppress
from nnapi_shim.ops.defs import boxes, windows
from nnapi_shim.ops.defs.boxes import check_shape, coordinates, real32
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    FLOATS,
    I32,
    NCHW,
    QUANT8,
    S16,
    U16,
    Codes,
    Slot,
    float_scalar,
    parameter,
)
from nnapi_shim.ops.schema.table import Op

_HARD, _LINEAR, _GAUSSIAN = range(3)


def _move(rois: Array, deltas: Array, image_size: Array) -> Array:
    """Boxes moved by (dx, dy, log dw, log dh) and clipped to an image of (height, width)."""
    size = rois[..., 2:] - rois[..., :2]
    centre = (rois[..., :2] + rois[..., 2:]) / 2 + deltas[..., :2] * size
    half = np.exp(deltas[..., 2:]) * size / 2
    corners = np.concatenate([centre - half, centre + half], axis=-1)
    return np.asarray(np.clip(corners, 0, np.tile(image_size[..., ::-1], 2)))


def _transform_shape(call: Call) -> Shape:
    call.require(call.deltas.rank == 2, "deltas", "must have rank 2")
    count, width = call.deltas.shape
    call.require(width > 0 and width % 4 == 0, "deltas", "must have 4 values for each class")
    check_shape(call, "rois", count, 4)
    check_shape(call, "batches", count)
    check_shape(call, "image_sizes", max(call.image_sizes.size // 2, 1), 2)
    return (count, width)


def _transform(call: Call) -> Array:
    rois, image_sizes = real32(call.rois), real32(call.image_sizes)
    boxes.check_corners(call, "rois", rois)
    boxes.check_batches(call, len(image_sizes))
    deltas = real32(call.deltas).reshape(len(rois), -1, 4)
    return _move(rois[:, None], deltas, image_sizes[call.batches.array, None])


def _delta_types(lead: OperandCode) -> Codes:
    return QUANT8 if lead == U16 else lead


Op(
    code=OperationCode.AXIS_ALIGNED_BBOX_TRANSFORM,
    types=(*FLOATS, U16),
    inputs=(Slot("rois"), Slot("deltas", _delta_types), Slot("batches", I32), Slot("image_sizes")),
    shape=_transform_shape,
    reference=_transform,
)


def _soften(call: Call, scores: Array, overlaps: Array) -> tuple[Array, Array]:
    if call.kernel == _GAUSSIAN:
        scores = scores * np.exp(-overlaps * overlaps / np.float32(call.sigma))
    else:
        factors = 1 - overlaps if call.kernel == _LINEAR else np.float32(0)
        scores = np.where(overlaps < np.float32(call.iou_threshold), scores, scores * factors)
    return scores, scores >= np.float32(call.discard_threshold)


def _limit_boxes(call: Call) -> list[Array]:
    has_classes = call.scores.rank == 2 and call.scores.shape[1] > 1
    call.require(has_classes, "scores", "must be [boxes, classes], with a class besides class 0")
    count, classes = call.scores.shape
    check_shape(call, "rois", count, 4 * classes)
    check_shape(call, "batches", count)
    scores, rois = real32(call.scores), real32(call.rois).reshape(count, classes, 4)
    batches = call.batches.array

    def pick(members: Array, label: int) -> list[tuple[int, float]]:
        candidates = members[scores[members, label] > np.float32(call.score_threshold)]
        boxes.check_corners(call, "rois", rois[candidates, label])
        rule = partial(_soften, call)
        return suppress(rois[:, label], scores[:, label], candidates, call.limit, rule)

    found = []
    for _, run in itertools.groupby(range(count), key=lambda box: int(batches[box])):
        best = best_of_all_classes(scores, 1, call.limit, partial(pick, np.array(list(run))))
        found += sorted(best, key=lambda detection: detection[2])
    final_scores, kept, labels = np.array(found).reshape(-1, 3).T
    kept, labels = kept.astype(int), labels.astype(int)
    return [final_scores, rois[kept, labels], labels, batches[kept]]


Op(
    code=OperationCode.BOX_WITH_NMS_LIMIT,
    types=FLOATS + QUANT8,
    inputs=(
        Slot("scores"),
        Slot("rois", coordinates),
        Slot("batches", I32),
        parameter("score_threshold", float_scalar),
        parameter("limit"),
        parameter("kernel", choices=(_HARD, _LINEAR, _GAUSSIAN)),
        parameter("iou_threshold", float_scalar),
        parameter("sigma", float_scalar),
        parameter("discard_threshold", float_scalar),
    ),
    outputs=(
        Slot("output_scores"),
        Slot("output_rois", coordinates),
        Slot("output_classes", I32),
        Slot("output_batches", I32),
    ),
    shape=None,
    reference=_limit_boxes,
)


def _propose_for_image(call: Call, scores: Array, rois: Array, image_size: Array) -> list[int]:
    candidates = np.arange(len(scores))
    if 0 < call.limit_before < len(scores):
        candidates = np.argsort(-scores, kind="stable")[: call.limit_before]
    low, high = rois[candidates, :2], rois[candidates, 2:]
    usable = (high - low > np.float32(call.min_size)) & (low + (high - low) / 2 < image_size[::-1])
    rule = below(call.iou_threshold)
    limit = call.limit_after or -1
    picks = suppress(rois, scores, candidates[usable.all(axis=1)], limit, rule)
    return [index for index, _ in picks]


def _propose(call: Call) -> list[Array]:
    images, height, width, anchor_count = windows.image_shape(call)
    call.require(call.input.size, "input", "may not be empty")
    delta_shape = windows.shape_in_layout(call, (images, height, width, 4 * anchor_count))
    check_shape(call, "deltas", *delta_shape)
    check_shape(call, "anchors", anchor_count, 4)
    check_shape(call, "image_sizes", images, 2)
    boxes.check_corners(call, "anchors", real32(call.anchors))

    x, y = np.meshgrid(np.arange(width) * call.stride_width, np.arange(height) * call.stride_height)
    anchors = np.stack([x, y, x, y], axis=-1)[:, :, None].astype(np.float32) + real32(call.anchors)
    scores = windows.as_nhwc(call, real32(call.input)).reshape(images, -1)
    deltas = windows.as_nhwc(call, real32(call.deltas)).reshape(images, -1, 4)
    sizes = real32(call.image_sizes)
    rois = _move(anchors.reshape(-1, 4), deltas, sizes[:, None])
    picks = [
        (image, index)
        for image in range(images)
        for index in _propose_for_image(call, scores[image], rois[image], sizes[image])
    ]
    batches, indices = np.array(picks, int).reshape(-1, 2).T
    return [scores[batches, indices], rois[batches, indices], batches]


Op(
    code=OperationCode.GENERATE_PROPOSALS,
    types=FLOATS + QUANT8,
    inputs=(
        Slot("input"),
        Slot("deltas"),
        Slot("anchors", lambda lead: S16 if lead in QUANT8 else lead),
        Slot("image_sizes", coordinates),
        parameter("stride_height", float_scalar),
        parameter("stride_width", float_scalar),
        parameter("limit_before"),
        parameter("limit_after"),
        parameter("iou_threshold", float_scalar),
        parameter("min_size", float_scalar),
        NCHW,
    ),
    outputs=(Slot("output_scores"), Slot("output_rois", coordinates), Slot("output_batches", I32)),
    shape=None,
    reference=_propose,
)

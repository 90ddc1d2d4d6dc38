"""Non-maximum suppression."""

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.arrays import (
    clip,
    concat,
    cut,
    dim,
    full,
    reshape,
    take,
    transpose,
    unsqueeze,
    vector,
)
from nnapi_shim.onnx.bodies import Turn, Values, repeat
from nnapi_shim.onnx.operators.indexing import non_zero
from nnapi_shim.onnx.operators.table import operator
from nnapi_shim.onnx.values import Call, Value, blank, cast, const, emit, writer


def _corners(boxes: Value) -> Value:
    centre, size = cut(boxes, {2: (0, 2, 1)}), cut(boxes, {2: (2, 4, 1)})
    return concat([centre - size / 2, centre + size / 2], 2)


def _setting(given: Value | None, default: float) -> Value:
    return reshape(given, [1]) if given else const([default], np.float32)


@operator("NonMaxSuppression", settings=[2])
def non_max_suppression(
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    max_overlap: Value | None = None,
    min_score: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    """A loop over the images and their classes."""
    images, classes = dim(scores, 0), dim(scores, 1)
    count = clip(reshape(limit or const(0, np.int64), ()), 0, dim(scores, 2))
    if count.is_known and not count.value:
        return full([0, 3], 0, np.int64)
    corners = _corners(boxes) if center_point_box else boxes
    if min_score is None:  # Even a score of -inf then counts.
        scores = clip(scores, float(np.finfo(np.float32).min))
    rows = reshape(scores, vector(images * classes, dim(scores, 2)))
    thresholds = _setting(max_overlap, 0), _setting(min_score, -np.inf), _setting(None, 0)
    settings = cast(vector(count), np.int32), *thresholds

    def step(turn: Value, state: Values) -> Turn:
        operands = take(corners, turn / classes, 0), take(rows, turn, 0), *settings
        results = blank(np.int32, 1), blank(np.float32, 1), blank(np.int32, 0)
        picks, *_ = writer().write(Call(Op.NON_MAX_SUPPRESSION, operands, dialect=True), results)
        return Turn([emit(Op.DYNAMIC_UPDATE_SLICE, *state, unsqueeze(picks, 0), vector(turn, 0))])

    none = full(vector(images * classes, count), -1, np.int32)
    [by_row] = repeat(step, [none], images * classes).state
    picks = reshape(by_row, vector(images, classes, count))
    places = transpose(non_zero(picks >= 0), (1, 0))
    indices = cast(emit(Op.GATHER_ND, picks, places, rank=1), np.int64)
    return concat([cut(places, {1: (0, 2, 1)}), unsqueeze(indices, 1)], 1)

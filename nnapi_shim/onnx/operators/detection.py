"""Non-maximum suppression. NNAPI's breaks ties in another order, so this is a loop."""

import math

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.arrays import (
    arange,
    clip,
    concat,
    cut,
    dim,
    dims,
    equal,
    full,
    reduce,
    reshape,
    take,
    transpose,
    unsqueeze,
    vector,
    where,
)
from nnapi_shim.onnx.bodies import Turn, Values, repeat
from nnapi_shim.onnx.operators.indexing import non_zero
from nnapi_shim.onnx.operators.table import operator
from nnapi_shim.onnx.values import Value, cast, const, emit

_GONE = -math.inf  # The score of a box that has been picked or suppressed.


def _sides(boxes: Value, is_centred: int) -> list[Value]:
    """The lower two and the upper two, each [images, boxes]."""
    a, b = cut(boxes, {2: (0, 2, 1)}), cut(boxes, {2: (2, 4, 1)})
    corners = (a - b / 2, a + b / 2) if is_centred else (clip(a, high=b), clip(a, low=b))
    return [take(corner, const(axis), 2) for corner in corners for axis in (0, 1)]


def _overlap(a: Values, b: Values) -> Value:
    """Intersection over union, or NaN if neither has an area."""
    height, width = (clip(clip(a[i + 2], high=b[i + 2]) - clip(a[i], low=b[i]), 0) for i in (0, 1))
    first, second = ((x[2] - x[0]) * (x[3] - x[1]) for x in (a, b))
    both = height * width
    return both / (first + second - both)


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
    """Each turn picks the best box that is left of every image and class."""
    sides = _sides(boxes, center_point_box)
    count = clip(reshape(limit or const(0, np.int64), ()), 0, dim(scores, 2))
    left = clip(scores, float(np.finfo(np.float32).min))
    left = where(scores > reshape(min_score, ()), left, _GONE) if min_score else left
    threshold = reshape(max_overlap, ()) if max_overlap else 0

    def step(turn: Value, state: Values) -> Turn:
        left, picks = state
        best = emit(Op.ARGMAX, left, 2, like=np.int32, rank=2)
        is_found = reduce(Op.REDUCE_ANY, left > _GONE, [2])
        picked = [unsqueeze(emit(Op.GATHER, x, 1, best, 1, extended=True), 2) for x in sides]
        is_near = _overlap(picked, [unsqueeze(x, 1) for x in sides]) > threshold
        is_picked = equal(unsqueeze(best, 2), cast(arange(dim(scores, 2)), np.int32))
        column = unsqueeze(where(is_found, best, -1), 2)
        picks = emit(Op.DYNAMIC_UPDATE_SLICE, picks, column, vector(0, 0, turn))
        state = where(is_near | is_picked, _GONE, left), picks
        return Turn(state, goes_on=reduce(Op.REDUCE_ANY, is_found, [0, 1]))

    if count.is_known and not count.value:
        return full([0, 3], 0, np.int64)
    none = full(vector(dims(scores, 0, 2), count), -1, np.int32)
    _, picks = repeat(step, [left, none], count).state
    places = transpose(non_zero(picks >= 0), (1, 0))
    indices = cast(emit(Op.GATHER_ND, picks, places, rank=1), np.int64)
    return concat([cut(places, {1: (0, 2, 1)}), unsqueeze(indices, 1)], 1)

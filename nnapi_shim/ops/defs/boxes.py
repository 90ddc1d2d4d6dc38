"""Axis-aligned boxes, as rows of (low, low, high, high): what the detection operations share."""

from collections.abc import Callable

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim.graph import Array, Element, ExecutionError, Tensor
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import QUANT8, U16

# Given each remaining box's score and its overlap with the box just picked, their new scores and
# whether each stays.
Suppression = Callable[[Array, Array], tuple[Array, Array]]


def coordinates(lead: OperandCode) -> OperandCode:
    return U16 if lead in QUANT8 else lead


def real32(tensor: Tensor) -> Array:
    """Float32, as on Android and in TFLite: a comparison at a threshold must fall the same way."""
    return real(tensor).astype(np.float32)


def check_shape(call: Call, name: str, *shape: int) -> None:
    tensor = getattr(call, name)
    call.require(tensor.shape == shape, name, f"must have the shape {list(shape)}")
    eighths = (tensor.type.scale, tensor.type.zero_point) == (0.125, 0)
    call.require(
        tensor.element is not Element.UINT16 or eighths,
        name,
        "must have scale 0.125 and zero point 0",
    )


def check_values(call: Call, condition: Array, name: str, cause: str) -> None:
    if not np.all(condition):
        raise ExecutionError(str(call.error(name, cause)))


def check_corners(call: Call, name: str, boxes: Array) -> None:
    check_values(call, boxes[..., :2] <= boxes[..., 2:], name, "has a box of negative size")


def check_batches(call: Call, images: int) -> None:
    indices = call.batches.array
    check_values(call, (indices >= 0) & (indices < images), "batches", "has an index out of range")


def overlap(box: Array, others: Array) -> Array:
    """Intersection over union. An empty box overlaps nothing."""
    lows, highs = others.T[:2], others.T[2:]
    sides = np.minimum(box[2:, None], highs) - np.maximum(box[:2, None], lows)
    shared = np.multiply(*np.maximum(sides, 0))
    union = np.multiply(*(box[2:] - box[:2])) + np.multiply(*(highs - lows)) - shared
    return np.where(shared > 0, shared / union, np.float32(0))


def below(threshold: float) -> Suppression:
    return lambda scores, overlaps: (scores, overlaps < np.float32(threshold))


def suppress(
    boxes: Array, scores: Array, candidates: Array, limit: int, rule: Suppression
) -> list[tuple[int, float]]:
    """Greedy non-maximum suppression: the index and final score of each pick, best first.

    The earlier candidate wins a tie. A negative `limit` is no limit.
    """
    picks: list[tuple[int, float]] = []
    scores = scores[candidates]
    corners = np.ascontiguousarray(boxes[candidates].T)  # NumPy is slow along rows of four.
    while candidates.size and len(picks) != limit:
        best = scores.argmax()
        picks.append((int(candidates[best]), float(scores[best])))
        scores, stays = rule(scores, overlap(corners[:, best], corners.T))
        stays[best] = False
        left = np.flatnonzero(stays)
        candidates, scores, corners = candidates[left], scores[left], corners.take(left, axis=1)
    return picks


def best_of_all_classes(
    scores: Array, first: int, limit: int, pick: Callable[[int], list[tuple[int, float]]]
) -> list[tuple[float, int, int]]:
    """The best (score, box, class) among `pick(class)` for the classes from `first`."""
    found = [(s, box, c) for c in range(first, scores.shape[1]) for box, s in pick(c)]
    found.sort(key=lambda detection: -detection[0])
    return found if limit < 0 else found[:limit]

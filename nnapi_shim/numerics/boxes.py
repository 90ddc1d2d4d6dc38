"""Non-maximum suppression of axis-aligned boxes, which are rows of (low, low, high, high)."""

import heapq
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnapi_shim.graph import Array

_TINY = np.finfo(np.float32).tiny  # TFLite flushes denormals.

# Given each remaining box's score and its overlap with the box just picked, their new scores and
# whether each stays.
Suppression = Callable[[Array, Array], tuple[Array, Array]]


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


@dataclass(order=True)
class _Queued:
    """Ordered by score alone. `heapq` then moves, and so breaks ties, as TFLite's queue does."""

    negated_score: np.float32
    index: int = field(compare=False)
    picks_seen: int = field(compare=False)


def plain_suppress(
    boxes: Array, scores: Array, limit: int, thresholds: Iterable[Any]
) -> list[Array]:
    """Indices, scores and count, as in ONNX. Unused indices are -1."""
    iou_threshold, score_threshold, _ = thresholds
    corners = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    left = np.argsort(-scores, kind="stable")
    left = left[scores[left] > score_threshold]
    indices, picked, count = np.full(limit, -1), np.zeros(limit), 0
    while left.size and count < limit:
        best, left = left[0], left[1:]
        indices[count], picked[count], count = best, scores[best], count + 1
        left = left[~(overlap(corners[best], corners[left]) > iou_threshold)]
    return [indices, picked, np.array(count)]


def soft_suppress(
    boxes: Array, scores: Array, limit: int, thresholds: Iterable[Any]
) -> list[Array]:
    """Indices, scores and count, as in TFLite. The thresholds are float32."""
    iou_threshold, score_threshold, sigma = thresholds
    decay = np.float32(-0.5) / sigma if sigma >= _TINY else np.float32(0)
    corners = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    queue: list[_Queued] = []
    for index in np.flatnonzero(scores > score_threshold).tolist():
        heapq.heappush(queue, _Queued(-scores[index], index, 0))

    candidates = len(queue)
    picks: list[tuple[int, float]] = []
    while queue and len(picks) < min(limit, candidates):
        box = heapq.heappop(queue)
        unseen = [index for index, _ in reversed(picks[box.picks_seen :])]
        overlaps = overlap(corners[box.index], corners[unseen])
        score = math.prod(np.exp(decay * overlaps * overlaps), start=-box.negated_score)
        if score > score_threshold and not (overlaps >= iou_threshold).any():
            # A pick returns to the queue too, and leaves it by overlapping itself.
            heapq.heappush(queue, _Queued(-score, box.index, len(picks)))
            if score == -box.negated_score:
                picks.append((box.index, float(score)))
    indices, scores = np.array(picks + [(0, 0.0)] * (limit - len(picks))).reshape(-1, 2).T
    return [indices, scores, np.array(len(picks))]

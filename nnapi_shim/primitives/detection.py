"""Greedy selection among overlapping float32 boxes (y1, x1, y2, x2). The earlier wins a tie."""

from __future__ import annotations

import numpy as np

from nnapi_shim.graph import Array, Element, ExecutionError, Node, Shape, TensorType
from nnapi_shim.numerics import boxes
from nnapi_shim.primitives.base import Primitive
from nnapi_shim.primitives.type_rules import Inputs, Types, expect, require


class Detect(Primitive):
    """(scores [B, A, C], deltas [B, A, 4+], anchors [A, 4]) -> scores, boxes, labels, counts.

    Rows of the outputs that hold no detection are zero.
    """

    scales: tuple[float, ...]  # Divide the deltas.
    min_score: float
    iou_threshold: float  # A box that overlaps a picked one this much is dropped.
    first_class: int  # Classes before it are background.
    first_label: int  # What `first_class` is reported as.
    limit: int
    # If not 0, each class is suppressed on its own. Otherwise a box competes with its best score,
    # fills `labels_per_box` of its `rows_per_box` rows, and adds `count_per_box` to the count.
    limit_per_class: int
    labels_per_box: int
    rows_per_box: int
    count_per_box: int

    def infer(self, inputs: Inputs, like: Types) -> Types:
        scores, deltas, anchors = inputs
        images, count, _ = scores.shape
        expect(scores, Element.FLOAT32)
        expect(deltas, Element.FLOAT32, shape=(images, count, max(deltas.shape[-1], 4)))
        expect(anchors, Element.FLOAT32, shape=(count, 4))
        rows = (images, like[0].shape[1])
        floats = [TensorType(Element.FLOAT32, shape) for shape in (rows, (*rows, 4))]
        return [
            *floats,
            *(each.with_shape(s) for each, s in zip(like[2:], (rows, (images,)), strict=True)),
        ]

    def reference(self, node: Node[Primitive]) -> list[Array]:
        scores, deltas, anchors = (x.array for x in node.inputs)
        return self.detect(scores, deltas, anchors, [y.shape for y in node.outputs])

    def detect(
        self, given: Array, deltas: Array, anchors: Array, shapes: list[Shape]
    ) -> list[Array]:
        """The outputs, of these shapes, for float32 operands."""
        deltas = deltas[..., :4] / np.array(self.scales, np.float32)
        centres = deltas[..., :2] * anchors[:, 2:] + anchors[:, :2]
        halves = np.exp(deltas[..., 2:]) * anchors[:, 2:] / 2
        corners = np.concatenate([centres - halves, centres + halves], axis=-1)

        scores, found_boxes, labels, counts = map(np.zeros, shapes)
        for image, class_scores in enumerate(given):
            found = self._detections(class_scores, corners[image])
            for row, (score, box, c) in found.items():
                scores[image, row], found_boxes[image, row] = score, corners[image, box]
                labels[image, row] = c - self.first_class + self.first_label
            picked = (
                len(found) // self.labels_per_box * self.count_per_box if self.labels_per_box else 0
            )
            counts[image] = len(found) if self.limit_per_class else picked
        return [scores, found_boxes, labels, counts]

    def _detections(self, scores: Array, corners: Array) -> dict[int, tuple[float, int, int]]:
        """The (score, box, class) in each row of the outputs that is used."""

        def pick(of: Array, limit: int) -> list[tuple[int, float]]:
            candidates = np.flatnonzero(of >= np.float32(self.min_score))
            return boxes.suppress(corners, of, candidates, limit, boxes.below(self.iou_threshold))

        if self.limit_per_class:
            best = boxes.best_of_all_classes(
                scores,
                self.first_class,
                self.limit,
                lambda c: pick(scores[:, c], self.limit_per_class),
            )
            return dict(enumerate(best))
        ranking = np.argsort(-scores[:, self.first_class :], kind="stable") + self.first_class
        return {
            place * self.rows_per_box + rank: (scores[box, c], box, c)
            for place, (box, _) in enumerate(
                pick(scores[:, self.first_class :].max(axis=1), self.limit)
            )
            for rank, c in enumerate(ranking[box, : self.labels_per_box])
        }


class Suppress(Primitive):
    """(boxes [N, 4], scores [N], iou threshold, score threshold, sigma) -> indices, scores, count.

    With a positive sigma, each pick multiplies other scores by `exp(-iou^2 / (2 sigma))`.
    """

    # As in ONNX: no score decays, the earlier box wins a tie, none is picked twice, an overlap
    # must exceed the threshold, and unused indices are -1. Otherwise it is TFLite's.
    is_plain: bool

    def infer(self, inputs: Inputs, like: Types) -> Types:
        corners, scores, *thresholds = inputs
        expect(corners, Element.FLOAT32, shape=(scores.size, 4))
        for x in (scores, *thresholds):
            expect(x, Element.FLOAT32)
        require([x.size for x in thresholds] == [1] * 3, "there must be three single thresholds")
        return [like[0], scores.type.with_shape(like[0].shape), like[2]]

    def reference(self, node: Node[Primitive]) -> list[Array]:
        corners, scores, *thresholds = (x.array for x in node.inputs)
        if not thresholds[-1] > -np.finfo(np.float32).tiny:
            raise ExecutionError(f"{node.origin}: sigma is negative")
        limit = node.outputs[0].size
        suppress = boxes.plain_suppress if self.is_plain else boxes.soft_suppress
        return suppress(corners, scores, limit, [x.flat[0] for x in thresholds])

    def may_fail(self, node: Node[Suppress]) -> bool:
        return True

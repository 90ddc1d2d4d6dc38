"""Greedy selection among overlapping float32 boxes (y1, x1, y2, x2). The earlier wins a tie."""

from nnapi_shim.primitives.base import Primitive


class Detect(Primitive):
    """(scores [B, A, C], deltas [B, A, 4+], anchors [A, 4]) -> scores, boxes, labels, counts.

    Rows of the outputs that hold no detection are zero.
    """

    scales: tuple[float, ...]  # Divide the deltas.
    least_score: float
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


class Suppress(Primitive):
    """(boxes [N, 4], scores [N], iou threshold, score threshold, sigma) -> indices, scores, count.

    With a positive sigma, each pick multiplies other scores by `exp(-iou^2 / (2 sigma))`.
    """

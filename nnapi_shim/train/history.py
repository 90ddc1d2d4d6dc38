"""What training reports. A loss is the mean over the examples, whatever the reduction."""

from typing import NamedTuple


class Metrics(NamedTuple):
    loss: float
    accuracy: float | None  # None for a regression.


class Epoch(NamedTuple):
    """Each batch counts towards `loss` and `accuracy` as it was before its own update."""

    number: int  # From 1.
    loss: float
    accuracy: float | None
    validation_loss: float | None = None
    validation_accuracy: float | None = None

"""Lines broadcast inputs up with their output, in as few and as long rows as their shapes allow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim.graph import Shape, Tensor

# Starting a row costs about as much as this many elements of it.
_SHORT_ROW = 64
# A constant is repeated to make rows longer, up to a length that stays in the first-level cache.
_LONGEST_REPEATED = 2048


class Broadcast(NamedTuple):
    inputs: Sequence[Tensor]
    rows: int
    channels: int
    fields: dict[str, Any]  # Of an nk_broadcast.


@dataclass
class _Axis:
    size: int
    strides: list[int]  # One for each input.


def _merged_axes(shapes: Sequence[Shape]) -> list[_Axis]:
    """Innermost first. Neighbours merge where each input spans both or repeats along both."""
    axes: list[_Axis] = []
    spans = [1] * len(shapes)
    for place in range(1, max(map(len, shapes)) + 1):
        sizes = [shape[-place] if place <= len(shape) else 1 for shape in shapes]
        size = max(sizes)
        strides = [span if own > 1 else 0 for span, own in zip(spans, sizes, strict=True)]
        if axes and strides == [stride * axes[-1].size for stride in axes[-1].strides]:
            axes[-1].size *= size
        elif size > 1:
            axes.append(_Axis(size, strides))
        spans = [span * own for span, own in zip(spans, sizes, strict=True)]
    return axes or [_Axis(1, [1] * len(shapes))]


def _lengthen_rows(inputs: Sequence[Tensor], axes: list[_Axis]) -> Sequence[Tensor]:
    """Repeats the constants that hold a value for each of a few channels, such as RGB means."""
    if len(axes) != 2 or axes[0].size >= _SHORT_ROW or not all(axes[0].strides):
        return inputs
    inner, outer = axes
    pairs = list(zip(inputs, outer.strides, strict=True))
    if any(not x.is_constant and not stride for x, stride in pairs):
        return inputs
    times = max(n for n in range(1, _LONGEST_REPEATED // inner.size) if outer.size % n == 0)
    inner.size *= times
    axes[1] = _Axis(outer.size // times, [stride * times for stride in outer.strides])
    return [x if stride else x.with_value(np.tile(x.array.ravel(), times)) for x, stride in pairs]


def line_up(inputs: Sequence[Tensor]) -> Broadcast:
    axes = _merged_axes([x.shape for x in inputs])
    inputs = _lengthen_rows(inputs, axes)
    inner, *outer = axes
    fields = {
        "channels": inner.size,
        "steps": inner.strides,
        "rank": len(outer),
        "sizes": [axis.size for axis in outer],
        "strides": [axis.strides for axis in outer],
    }
    return Broadcast(inputs, math.prod(axis.size for axis in outer), inner.size, fields)

"""Views whose axes may each lie in several pieces, and so can be followed through any move.

After a transposition the queries of all heads, numbered as one axis, no longer have one stride.
They do have one for each factor of that axis: a position, a head in a group, a group.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph.strides import contiguous_strides, merge_axes
from nnapi_shim.graph.types import Shape

# Sizes and strides, the outermost first. There are as few as can be, and no size is 1.
Factors = tuple[tuple[int, ...], ...]


def _merged(factors: Sequence[tuple[int, int]]) -> Factors:
    return tuple(merge_axes([size for size, _ in factors], [stride for _, stride in factors]))


class View(NamedTuple):
    """Where an array lies among a tensor's elements. No stride is negative."""

    axes: tuple[Factors, ...]
    offset: int = 0

    @staticmethod
    def of(*axes: Sequence[tuple[int, int]]) -> View:
        return View(tuple(map(_merged, axes)))

    def through(self, shape: Shape, strides: Sequence[int], offset: int = 0) -> View | None:
        """The view of a strided copy's result as one of its source, if there is one."""
        sizes, steps = zip(*merge_axes(shape, strides) or [(1, 0)], strict=True)
        spans = contiguous_strides(sizes)
        reach = [self.offset // span % size for size, span in zip(sizes, spans, strict=True)]
        offset += sum(index * step for index, step in zip(reach, steps, strict=True))
        axes = []
        for factors in self.axes:
            pieces = []
            for left, stride in reversed(factors):
                while left > 1 and stride:
                    axis = next(axis for axis, span in enumerate(spans) if span <= stride)
                    jump, rest = divmod(stride, spans[axis])
                    count = min(left, -(-sizes[axis] // jump))
                    if rest or left % count or count == 1:
                        return None
                    pieces.append((count, jump * steps[axis]))
                    reach[axis] += (count - 1) * jump
                    left, stride = left // count, stride * count
                pieces.append((left, 0))
            axes.append(_merged(pieces[::-1]))
        wraps = any(index >= size for index, size in zip(reach, sizes, strict=True))
        return None if wraps or min(steps) < 0 else View(tuple(axes), offset)

    def strides(self, first_axis: Shape) -> tuple[int, ...]:
        """With the first axis cut as `common_factors` says. Every other must be in one piece."""
        found: list[int] = []
        sizes = list(first_axis)
        for size, stride in reversed(self.axes[0]):
            end = 1
            while end < size:
                found.append(stride * end)
                end *= sizes.pop()
        return (*found[::-1], *(axis[0][1] if axis else 1 for axis in self.axes[1:]))


def common_factors(views: Iterable[View]) -> Shape | None:
    """The fewest factors of the views' first axis of which each has a stride in every view."""
    sizes = ([size for size, _ in view.axes[0]] for view in views)
    cuts = sorted({math.prod(each[i:]) for each in sizes for i in range(len(each) + 1)})
    pairs = list(itertools.pairwise(cuts))
    return None if any(b % a for a, b in pairs) else tuple(b // a for a, b in reversed(pairs))

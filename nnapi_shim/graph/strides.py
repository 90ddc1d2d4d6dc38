"""Where the elements of a tensor lie."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from operator import mul

import numpy as np

from nnapi_shim.graph.types import Array, Shape


def contiguous_strides(shape: Shape) -> tuple[int, ...]:
    """How many elements apart the neighbours on each axis are."""
    return tuple(accumulate(shape[:0:-1], mul, initial=1))[::-1] if shape else ()


@lru_cache(maxsize=256)
def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's, which is slow. Raises ValueError."""
    return np.broadcast_shapes(*shapes)


def broadcast_strides(shape: Shape, rank: int) -> tuple[int, ...]:
    """The strides with which a tensor is read when it is broadcast to one of this rank."""
    shape = ((1,) * rank + shape)[len(shape) :]
    return tuple(s if n > 1 else 0 for n, s in zip(shape, contiguous_strides(shape), strict=True))


def strided_view(x: Array, shape: Shape, strides: Sequence[int], offset: int = 0) -> Array:
    """Strides and offset count the elements of `x` in their order."""
    flat = np.ascontiguousarray(x).reshape(-1)[offset:]
    return np.lib.stride_tricks.as_strided(flat, shape, [n * flat.itemsize for n in strides])


def merge_axes(shape: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
    """The fewest axes that visit the same elements of several tensors in the same order.

    Each is its size and then its stride in each tensor. None has the size 1.
    """
    axes: list[tuple[int, ...]] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if axes and list(axes[-1][1:]) == [size * step for step in steps]:
            axes[-1] = (axes[-1][0] * size, *steps)
        elif size != 1:
            axes.append((size, *steps))
    return axes

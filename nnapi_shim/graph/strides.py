"""Where the elements of a tensor lie."""

import math

from nnapi_shim.graph.types import Shape


def contiguous_strides(shape: Shape) -> tuple[int, ...]:
    """How many elements apart the neighbours on each axis are."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))

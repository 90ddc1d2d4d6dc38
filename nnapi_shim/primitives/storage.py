"""Primitives that change how a tensor is stored: its shape, order or element type."""

from __future__ import annotations

import math

from nnapi_shim.graph import Node, Shape
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.elementwise import Elementwise


class Reshape(Elementwise):
    """(x) -> the same bytes, with the output's shape and type. It costs nothing."""


class Move(Primitive):
    """(x) -> elements of x in another order. Devices see every one as a StridedCopy."""

    def result_shape(self, shape: Shape) -> Shape:
        raise NotImplementedError

    def strided(self, shape: Shape) -> StridedCopy:
        """The same move, for an x of this shape."""
        raise NotImplementedError

    def work(self, node: Node[Move]) -> Work:
        return super().work(node).picking(node.inputs[0], node.output)


class Transpose(Move):
    """Axis i of the output is axis `order[i]` of x."""

    order: tuple[int, ...]

    def result_shape(self, shape: Shape) -> Shape:
        return tuple(shape[axis] for axis in self.order)

    def strided(self, shape: Shape) -> StridedCopy:
        return StridedCopy(self.result_shape(contiguous_strides(shape)))


class Slice(Move):
    """Keeps a range of indices on each axis. A negative step reverses the axis."""

    indices: tuple[range, ...]

    def result_shape(self, shape: Shape) -> Shape:
        return tuple(map(len, self.indices))

    def strided(self, shape: Shape) -> StridedCopy:
        axes = list(zip(self.indices, contiguous_strides(shape), strict=True))
        strides = tuple(kept.step * stride if len(kept) > 1 else 0 for kept, stride in axes)
        return StridedCopy(strides, sum(kept.start * stride for kept, stride in axes))


class Broadcast(Move):
    """Repeats x along its axes of size 1 and along new leading axes, as in NumPy."""

    shape: Shape

    def result_shape(self, shape: Shape) -> Shape:
        return self.shape

    def strided(self, shape: Shape) -> StridedCopy:
        shape = (1,) * (len(self.shape) - len(shape)) + shape
        axes = zip(shape, contiguous_strides(shape), strict=True)
        return StridedCopy(tuple(0 if size == 1 else stride for size, stride in axes))


class StridedCopy(Primitive):
    """(x) -> y, where `y[i] = x.flat[offset + dot(i, strides)]`. Strides may be zero or negative.

    Lowering writes one only for overlapping windows, which no Move describes.
    """

    strides: tuple[int, ...]
    offset: int = 0

    def is_reshape(self, size: int, shape: Shape) -> bool:
        """Whether a result of this shape holds all `size` elements of x in their order."""
        axes = zip(shape, self.strides, contiguous_strides(shape), strict=True)
        return math.prod(shape) == size and all(n == 1 or a == b for n, a, b in axes)

    def work(self, node: Node[StridedCopy]) -> Work:
        return super().work(node).picking(node.inputs[0], node.output)


class Convert(Elementwise):
    """(x) -> the same real numbers in the output's type, rounded by `quantization.store`.

    Between float32 and float16 or a quantised type, and between two quantised types.
    """

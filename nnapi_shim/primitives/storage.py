"""Primitives that change how a tensor is stored: its shape, order or element type."""

from __future__ import annotations

import math

import numpy as np

from nnapi_shim.graph import Array, Node, Shape
from nnapi_shim.graph.strides import broadcast_strides, contiguous_strides, strided_view
from nnapi_shim.numerics.quantization import converted, is_sign_flip
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.elementwise import Elementwise
from nnapi_shim.primitives.type_rules import Inputs, Types, require


class Reshape(Elementwise):
    """(x) -> the same bytes, with the output's shape and type. It costs nothing."""

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        require(like[0].nbytes == x.type.nbytes, "the result has another size")
        return like[:1]

    def reference(self, node: Node[Primitive]) -> Array:
        return node.inputs[0].with_type(node.output.type).array


class Move(Primitive):
    """(x) -> elements of x in another order. Devices see every one as a StridedCopy."""

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        return [x.type.with_shape(self.result_shape(x.shape))]

    def result_shape(self, shape: Shape) -> Shape:
        """Raises TypeRuleError if the move does not suit an x of this shape."""
        raise NotImplementedError

    def strided(self, shape: Shape) -> StridedCopy:
        """The same move, for an x of this shape."""
        raise NotImplementedError

    def work(self, node: Node[Move]) -> Work:
        return super().work(node).picking(node.inputs[0], node.output)


class Transpose(Move):
    """Axis i of the output is axis `order[i]` of x."""

    order: tuple[int, ...]

    def reference(self, node: Node[Primitive]) -> Array:
        return node.inputs[0].array.transpose(self.order)

    def result_shape(self, shape: Shape) -> Shape:
        require(sorted(self.order) == list(range(len(shape))), "the order is no permutation")
        return tuple(shape[axis] for axis in self.order)

    def strided(self, shape: Shape) -> StridedCopy:
        return StridedCopy(self.result_shape(contiguous_strides(shape)))


class Slice(Move):
    """Keeps a range of indices on each axis. A negative step reverses the axis."""

    indices: tuple[range, ...]

    def reference(self, node: Node[Primitive]) -> Array:
        return node.inputs[0].array[np.ix_(*self.indices)]

    def result_shape(self, shape: Shape) -> Shape:
        for kept, size in zip(self.indices, shape, strict=True):
            require(
                not kept or (kept[0] in range(size) and kept[-1] in range(size)), "out of range"
            )
        return tuple(map(len, self.indices))

    def strided(self, shape: Shape) -> StridedCopy:
        axes = list(zip(self.indices, contiguous_strides(shape), strict=True))
        strides = tuple(kept.step * stride if len(kept) > 1 else 0 for kept, stride in axes)
        return StridedCopy(strides, sum(kept.start * stride for kept, stride in axes))


class Broadcast(Move):
    """Repeats x along its axes of size 1 and along new leading axes, as in NumPy."""

    shape: Shape

    def reference(self, node: Node[Primitive]) -> Array:
        return np.broadcast_to(node.inputs[0].array, self.shape)

    def result_shape(self, shape: Shape) -> Shape:
        fits = all(m in (1, n) for m, n in zip(shape[::-1], self.shape[::-1], strict=False))
        require(fits and len(shape) <= len(self.shape), "the shapes do not broadcast")
        return self.shape

    def strided(self, shape: Shape) -> StridedCopy:
        return StridedCopy(broadcast_strides(shape, len(self.shape)))


class StridedCopy(Primitive):
    """(x) -> y, where `y[i] = x.flat[offset + dot(i, strides)]`. Strides may be zero or negative.

    Lowering writes one only for overlapping windows, which no Move describes.
    """

    strides: tuple[int, ...]
    offset: int = 0

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,), shape = inputs, like[0].shape
        reach = [(size - 1) * stride for size, stride in zip(shape, self.strides, strict=True)]
        lowest = self.offset + sum(min(each, 0) for each in reach)
        require(lowest >= 0 and lowest + sum(map(abs, reach)) < x.size, "it reads outside x")
        return [x.type.with_shape(shape)]

    def reference(self, node: Node[Primitive]) -> Array:
        return strided_view(node.inputs[0].array, node.output.shape, self.strides, self.offset)

    def is_reshape(self, size: int, shape: Shape) -> bool:
        """Whether a result of this shape holds all `size` elements of x in their order."""
        axes = zip(shape, self.strides, contiguous_strides(shape), strict=True)
        return math.prod(shape) == size and all(n == 1 or a == b for n, a, b in axes)

    def permutes(self, size: int, shape: Shape) -> bool:
        """Likewise in any order."""
        axes = sorted(zip(self.strides, shape, strict=True), reverse=True)
        in_order = StridedCopy(tuple(stride for stride, _ in axes))
        return in_order.is_reshape(size, tuple(n for _, n in axes))

    def work(self, node: Node[StridedCopy]) -> Work:
        return super().work(node).picking(node.inputs[0], node.output)


class Convert(Elementwise):
    """(x) -> the same real numbers in the output's type, rounded by `quantization.store`.

    Between float32 and float16 or a quantised type, and between uint8 and the int8 that holds the
    same numbers. Any other requantising is a Lut.
    """

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        require(all(t.is_float or t.is_quantized for t in (x.type, like[0])), "not real numbers")
        require(x.type.is_float or like[0].is_float or is_sign_flip(x.type, like[0]), "needs a Lut")
        return [like[0].with_shape(x.shape)]

    def reference(self, node: Node[Primitive]) -> Array:
        return converted(node.inputs[0], node.output.type).array

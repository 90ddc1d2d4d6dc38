"""The primitives that lowering itself needs, to change how a tensor is stored."""

from __future__ import annotations

from nnapi_shim.graph import Node
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.elementwise import Elementwise


class Reshape(Elementwise):
    """(x) -> the same bytes, with the output's shape and type. It costs nothing."""


class StridedCopy(Primitive):
    """(x) -> y, where `y[i] = x.flat[offset + dot(i, strides)]`. Strides may be zero or negative.

    Every transposition, slice, reversal and broadcast is one of these.
    """

    strides: tuple[int, ...]
    offset: int = 0

    def work(self, node: Node[StridedCopy]) -> Work:
        return super().work(node).picking(node.inputs[0], node.output)


class Convert(Elementwise):
    """(x) -> the same real numbers in the output's type, rounded by `quantization.store`.

    Between float32 and float16 or a quantised type, and between two quantised types.
    """

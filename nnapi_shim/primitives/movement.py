"""Primitives that move elements and compute nothing. They take any element type.

Inputs and output are quantised alike. See also `storage.StridedCopy`.
"""

from __future__ import annotations

from nnapi_shim.graph import Node
from nnapi_shim.primitives.base import Primitive, Work


class Pad(Primitive):
    """(x, fill) -> x with margins on each axis. `fill` has one element, or is ABSENT for real zero.

    Lowering gives ABSENT whenever the fill is known to be real zero.
    """

    before: tuple[int, ...]
    after: tuple[int, ...]


class Concat(Primitive):
    """(*parts) -> the parts joined along an axis. There are two or more, and none is empty."""

    axis: int


class DynamicSlice(Primitive):
    """(x, start) -> what `StridedCopy` gives, with a `RavelIndex` result as its offset."""

    strides: tuple[int, ...]

    def work(self, node: Node[DynamicSlice]) -> Work:
        return super().work(node).picking(node.inputs[0], node.output)


class DynamicUpdateSlice(Primitive):
    """(x, update, start) -> x, with `update` over the box at a `RavelIndex` result."""

    def in_place_input(self, node: Node[DynamicUpdateSlice]) -> int:
        return 0

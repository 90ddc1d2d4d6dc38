"""Primitives that move elements and compute nothing. They take any element type.

Inputs and output are quantised alike. See also `storage.Rearrange`.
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


class Extract(Primitive):
    """(x, start) -> what `Rearrange` gives, with an `indexing.Locate` result as its offset."""

    strides: tuple[int, ...]

    def work(self, node: Node[Extract]) -> Work:
        return super().work(node).picking(node.inputs[0], node.output)


class Insert(Primitive):
    """(x, update, start) -> x, with `update` over the box at an `indexing.Locate` result."""

    def in_place_input(self, node: Node[Insert]) -> int:
        return 0

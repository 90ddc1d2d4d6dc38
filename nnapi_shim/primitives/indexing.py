"""Primitives that address elements by data. Indices are int32 or int64.

An index out of range fails the run, unless a primitive says otherwise.
"""

from __future__ import annotations

from nnapi_shim.graph import Node
from nnapi_shim.primitives.base import Primitive, Work


class Gather(Primitive):
    """(x [B, O, S, I], indices [B, N]) -> [B, O, N, I]: `x[b, o, indices[b, n]]` at b, o, n."""

    missing: int | None = None  # If given, the byte that a slice out of range is filled with.

    @staticmethod
    def may_miss(node: Node[Gather]) -> bool:
        """Whether an index may be out of range."""
        x, indices = node.inputs
        known = indices.value
        return known is None or bool(known.min() < 0 or known.max() >= x.shape[2])

    def may_fail(self, node: Node[Gather]) -> bool:
        return self.missing is None and self.may_miss(node)

    def work(self, node: Node[Gather]) -> Work:
        return super().work(node).picking(node.inputs[0], node.output)


class Scatter(Primitive):
    """(x [S, I], positions [N], updates [N, I]) -> x, with each update put in its row, in order.

    The positions come from `RavelIndex`.
    """

    add: bool = False  # Adds to the row instead. Stored integers wrap around; booleans are or-ed.

    def in_place_input(self, node: Node[Scatter]) -> int:
        return 0


class RavelIndex(Primitive):
    """(coordinates [N, K]) -> int64 [N]: `dot(coordinates[n], strides)`, each below its limit."""

    limits: tuple[int, ...]
    strides: tuple[int, ...]
    wraps: tuple[int, ...] = ()  # If given, what is first added to a negative coordinate.
    saturates: bool = False  # A coordinate out of range becomes the nearest one in range.

    def may_fail(self, node: Node[RavelIndex]) -> bool:
        return not self.saturates


class Search(Primitive):
    """(wanted [N], keys [K]) -> (the index of each or -1, whether it was found).

    All are int32 but the last, which is bool. The keys are in ascending order.
    """


class ReversedPrefixes(Primitive):
    """(lengths [B]) -> int32 [B, S]: 0 to S - 1 in each row, with the first `length` reversed."""

    def may_fail(self, node: Node[ReversedPrefixes]) -> bool:
        return True


class NonZero(Primitive):
    """(bool x) -> (int64 [size, rank], int32 [2]).

    The first rows hold the coordinates of the true elements, and the others zeros. The second
    output is the shape of those first rows.
    """


class TopK(Primitive):
    """(x [R, S]) -> int32 [R, K]: the indices of each row's largest elements, largest first.

    Takes float32 and signed integers. Of equals the earlier comes first. NaN is the smallest.
    """

    def independent_axes(self, node: Node[TopK]) -> int:
        return 1

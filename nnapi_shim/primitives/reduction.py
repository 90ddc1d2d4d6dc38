"""Primitives that combine the elements along an axis."""

from __future__ import annotations

from nnapi_shim._enums import ReduceFunction
from nnapi_shim.graph import Node
from nnapi_shim.primitives.base import Primitive


class Reduce(Primitive):
    """(x [outer, N, inner]) -> [outer, inner], both float32, int32, int64, bool or int8.

    Int8 tensors each have their own scale. The mean of integers is truncated. N is at least 1.
    """

    function: ReduceFunction

    def independent_axes(self, node: Node[Reduce]) -> int:
        return 1


class ArgReduce(Primitive):
    """(x [outer, N, inner]) -> the int32 index [outer, inner] of the first largest or smallest.

    x is float32, int32 or int8. Any number beats NaN.
    """

    largest: bool
    leading_nan_wins: bool  # As in Android, where nothing beats a NaN in the first place.

    def independent_axes(self, node: Node[ArgReduce]) -> int:
        return 1


class CumulativeSum(Primitive):
    """(x [outer, N, inner]) -> running sums along N, in float32, int32 or int64."""

    exclusive: bool = False  # Each sum leaves its own element out.
    reverse: bool = False

    def independent_axes(self, node: Node[CumulativeSum]) -> int:
        return 1


class WindowSum(Primitive):
    """(x [rows, N]) -> the float32 sum of the elements of its row within `radius` of each."""

    radius: int

    def independent_axes(self, node: Node[WindowSum]) -> int:
        return node.output.rank - 1


class Softmax(Primitive):
    """(x [rows, N]) -> the softmax of each row of `beta * x`, or its logarithm, in float32."""

    beta: float = 1.0
    log: bool = False

    def independent_axes(self, node: Node[Softmax]) -> int:
        return node.output.rank - 1


class Norm(Primitive):
    """(x [..., N], gain [N], shift [N]) -> `d / sqrt(mean(d * d) + epsilon) * gain + shift`.

    In float32. d is a row of N elements of x, less its mean if `centered`.
    """

    epsilon: float
    centered: bool

    def independent_axes(self, node: Node[Norm]) -> int:
        return node.output.rank - 1


class Int16Softmax(Primitive):
    """(x [rows, N], powers, reciprocals) -> `numerics.quantized_softmax.softmax`."""

    def independent_axes(self, node: Node[Int16Softmax]) -> int:
        return node.output.rank - 1

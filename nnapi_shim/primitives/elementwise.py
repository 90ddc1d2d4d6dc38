"""Primitives that treat every element alike. Their inputs broadcast, as in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field

import numpy as np

from nnapi_shim._enums import BinaryFunction, UnaryFunction
from nnapi_shim.graph import Node
from nnapi_shim.graph.tensor import Tensor
from nnapi_shim.graph.types import TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.base import Primitive, Work

COMPARISONS = frozenset(f for f in BinaryFunction if f >= BinaryFunction.EQUAL)
# The functions that a Binary computes on int8.
QUANTIZED_FUNCTIONS = frozenset(f for f in BinaryFunction if f <= BinaryFunction.SQUARED_DIFFERENCE)
# The functions of integers that fail the run: on a zero divisor, or a negative exponent.
_PARTIAL_FUNCTIONS = frozenset(
    {BinaryFunction.DIV, BinaryFunction.FLOOR_DIV, BinaryFunction.FLOOR_MOD, BinaryFunction.POW}
)


class Elementwise(Primitive):
    is_elementwise = True


class Binary(Elementwise):
    """(a, b) -> `function(a, b)`, clamped. A comparison gives booleans and has no clamp.

    Operands are all float32, int32, int64, bool or int8. On booleans MAXIMUM is `or` and MINIMUM
    is `and`. Each int8 tensor has its own scale; the real result is rounded once, to nearest.
    """

    function: BinaryFunction
    clamp: Clamp = field(default_factory=Clamp)

    def may_fail(self, node: Node[Binary]) -> bool:
        x = node.inputs[0].type
        return self.function in _PARTIAL_FUNCTIONS and not (x.is_float or x.is_quantized)

    def final_clamp(self) -> Clamp | None:
        return None if self.function in COMPARISONS else self.clamp


class Unary(Elementwise):
    """(x) -> `function(x)`, in float32."""

    function: UnaryFunction
    alpha: float = 1.0  # Of ELU.


class Clip(Elementwise):
    """(x) -> x within bounds, of the very same type: float32, int32, int64 or int8."""

    clamp: Clamp

    def final_clamp(self) -> Clamp:
        return self.clamp


class Lut(Elementwise):
    """(x, table) -> `table[x]`, with the 8 or 16 bits of x read as unsigned.

    The table is of the output's type, with 256 or 65536 elements of 1, 2 or 4 bytes.
    """

    least: int | None = None  # A lower stored value of x, which must be signed, fails the run.

    def aligned_inputs(self, node: Node[Lut]) -> Sequence[int]:
        return (0,)

    def may_fail(self, node: Node[Lut]) -> bool:
        return self.least is not None

    def work(self, node: Node[Lut]) -> Work:
        return super().work(node).picking(node.inputs[1], node.output)


def every_value(of: TensorType) -> Tensor:
    """The constant that holds each value of an 8- or 16-bit type, in the order of a table."""
    size = of.dtype.itemsize
    return Tensor(of).with_value(np.arange(256**size, dtype=f"u{size}").view(of.dtype))


class Select(Elementwise):
    """(condition, a, b) -> a where the condition holds, else b. Both have the output's type."""


class Cast(Elementwise):
    """(x) -> its stored values as C converts them, between bool, float32 and any integer type.

    Scales play no part. Integers wrap around. A float is truncated and saturated, and NaN becomes
    the highest integer, as in LiteRT.
    """

"""Primitives that treat every element alike. Their inputs broadcast, as in NumPy."""

from dataclasses import field

import numpy as np

from nnapi_shim._enums import BinaryFunction, UnaryFunction
from nnapi_shim.graph.tensor import Tensor
from nnapi_shim.graph.types import TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.base import Primitive

COMPARISONS = frozenset(f for f in BinaryFunction if f >= BinaryFunction.EQUAL)
# The functions that a Binary computes on int8.
QUANTIZED_FUNCTIONS = frozenset(f for f in BinaryFunction if f <= BinaryFunction.SQUARED_DIFFERENCE)


class Binary(Primitive):
    """(a, b) -> `function(a, b)`, clamped. A comparison gives booleans and has no clamp.

    Operands are all float32, int32, int64, bool or int8. On booleans MAXIMUM is `or` and MINIMUM
    is `and`. Each int8 tensor has its own scale; the real result is rounded once, to nearest.
    """

    function: BinaryFunction
    clamp: Clamp = field(default_factory=Clamp)


class Unary(Primitive):
    """(x) -> `function(x)`, in float32."""

    function: UnaryFunction
    alpha: float = 1.0  # Of ELU.


class Clip(Primitive):
    """(x) -> x within bounds, of the very same type: float32, int32, int64 or int8."""

    clamp: Clamp


class Lookup(Primitive):
    """(x, table) -> `table[x]`, with the 8 or 16 bits of x read as unsigned.

    The table is of the output's type, with 256 or 65536 elements of 1, 2 or 4 bytes.
    """


def every_value(of: TensorType) -> Tensor:
    """The constant that holds each value of an 8- or 16-bit type, in the order of a table."""
    size = of.dtype.itemsize
    return Tensor(of).with_value(np.arange(256**size, dtype=f"u{size}").view(of.dtype))


class Select(Primitive):
    """(condition, a, b) -> a where the condition holds, else b. Both have the output's type."""


class Cast(Primitive):
    """(x) -> its stored values as C converts them, between bool, float32 and any integer type.

    Scales play no part. Integers wrap around. A float is truncated and saturated, and NaN becomes
    the highest integer, as in LiteRT.
    """

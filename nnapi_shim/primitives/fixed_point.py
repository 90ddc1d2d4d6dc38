"""Arithmetic on int16 that is exact until it rounds, and then rounds as TFLite does."""

from dataclasses import field
from typing import NamedTuple

import numpy as np

from nnapi_shim._enums import BinaryFunction
from nnapi_shim.graph import Array
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.base import Primitive
from nnapi_shim.primitives.elementwise import Elementwise


class Rounding(NamedTuple):
    """Takes x to `floor(x * factor + 1/2 + copysign(nudge, x))`, in float64."""

    factor: float
    nudge: float = 0.0


class SplitBytes(Primitive):
    """(x int16) -> int8 high, int8 low with the zero point -128. In steps, x = 256 * high + low."""


class RescaleSums(Elementwise):
    """(1, 2 or 4 int32 terms [..., C]) -> int16: their weighted sum plus a bias, rounded.

    There is one bias or one for each of C, and likewise one rounding.
    """

    weights: tuple[int, ...]
    biases: tuple[int, ...] = field(repr=False)
    roundings: tuple[Rounding, ...] = field(repr=False)
    clamp: Clamp

    def table(self, channels: int) -> Array:
        """Float64: a row each of biases, factors and nudges."""
        table = np.empty((3, channels))
        table[0], table[1:] = self.biases, np.transpose(self.roundings)
        return table

    def final_clamp(self) -> Clamp:
        return self.clamp


class Int16Binary(Elementwise):
    """(a, b) -> the rounded sum, difference or product of stored values, which broadcast.

    Those of a sum or a difference are first rounded themselves, by factors of at most 2**14.
    """

    function: BinaryFunction
    clamp: Clamp
    result: Rounding
    operands: tuple[Rounding, ...] = ()

    def final_clamp(self) -> Clamp:
        return self.clamp

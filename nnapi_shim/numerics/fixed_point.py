"""The fixed-point arithmetic of TFLite's quantised kernels, on arrays of int64."""

import math
from typing import SupportsFloat

import numpy as np

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array


def high_product(a: Array | int, b: Array | int, bits: int = 31) -> Array:
    """The product of two numbers with `bits` bits of fraction. Halves go up, and 1 saturates."""
    return np.asarray(np.minimum((a * b + (1 << (bits - 1))) >> bits, (1 << bits) - 1))


def shift_right(x: Array, bits: int) -> Array:
    """`x / 2**bits`, with halves rounded away from zero."""
    return np.asarray(np.sign(x) * ((np.abs(x) + (1 << bits >> 1)) >> bits))


class Multiplier(NamedTuple):
    """The number `fraction / 2**31 * 2**exponent`."""

    fraction: int
    exponent: int

    @staticmethod
    def of(number: SupportsFloat) -> "Multiplier":
        """The nearest multiplier to a number >= 0. Past 2**32 every product saturates."""
        mantissa, exponent = math.frexp(min(float(number), 2.0**32))
        fraction = math.floor(mantissa * 2**31 + 0.5)
        if fraction == 2**31:
            fraction, exponent = fraction // 2, exponent + 1
        return Multiplier(fraction, exponent) if exponent >= -31 else Multiplier(0, 0)

    def times(self, x: Array) -> Array:
        """Rounds twice, as TFLite does, but saturates where TFLite overflows."""
        shifted = np.clip(x.astype(np.int64) << max(self.exponent, 0), -(2**31), 2**31 - 1)
        return shift_right(high_product(shifted, self.fraction), max(-self.exponent, 0))

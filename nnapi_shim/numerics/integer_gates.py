"""The integer arithmetic of TFLite's recurrent layers, bit for bit.

An error of one unit would be fed back and grow, so nothing here may be merely close. Qm.n is a
format with m integer and n fractional bits.
"""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array
from nnapi_shim.numerics.fixed_point import Multiplier, high_product, shift_right

ONE = 2**15 - 1  # The closest to 1 in Q0.15.
GATE_BITS = 3  # The integer bits of a gate before its activation.

_times = partial(high_product, bits=15)  # A product has the integer bits of both factors.


class Rescale(NamedTuple):
    """TFLite's multiplication of an int32 by a real number, which rounds twice.

    `(x << left) * multiplier / 2**31` is rounded half up, and that over `2**right` half away.
    """

    left: int
    multiplier: int
    right: int
    halves_up: bool = False  # In the second rounding too.


def rescale_by(real: float, exponent: int = 0) -> Rescale:
    """The rescale by `real * 2**exponent`."""
    multiplier, shift = Multiplier.of(real)
    shift = min(shift + exponent, 31)
    return Rescale(max(shift, 0), multiplier, max(-shift, 0))


def rescale_between(first: float, second: float, result: float) -> Rescale:
    """The rescale from a product of two scales to a third, computed in float32 as in TFLite."""
    with np.errstate(all="ignore"):
        return rescale_by(float(np.float32(first) * np.float32(second) / np.float32(result)))


def wrap(x: Array) -> Array:
    """Wraps int64 values around as an int32 would."""
    return x.astype(np.int32).astype(np.int64)


def saturate(x: Array, dtype: Any = np.int16) -> Array:
    return np.asarray(np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max))


def rescale(x: Array, by: Rescale) -> Array:
    """Takes and gives int64. Where TFLite overflows, so does this."""
    x = high_product(wrap(x << by.left), by.multiplier)
    return (x + (1 << by.right >> 1)) >> by.right if by.halves_up else shift_right(x, by.right)


def _constant(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, 15 - integer_bits))


def _exp_of_negative(x: Array, integer_bits: int) -> Array:
    """Q0.15. A Taylor series takes x's part within [-1/4, 0), and each higher bit is a factor."""
    quarter = _constant(1 / 4, integer_bits)
    part = (x & quarter - 1) - quarter
    t = (part << integer_bits) + _constant(1 / 8)
    square = _times(t, t)
    higher = _times(shift_right(_times(square, square), 2) + _times(square, t), _constant(1 / 3))
    centre = _constant(math.exp(-1 / 8))
    result = saturate(centre + _times(centre, t + shift_right(higher + square, 1)))
    for bit in range(integer_bits + 2):
        factor = _constant(math.exp(-(2**bit) / 4))
        result = np.where((part - x) & quarter << bit, _times(result, factor), result)
    return np.where(x == 0, ONE, result)


def _two_over_one_plus(x: Array) -> Array:
    """A reciprocal by Newton-Raphson, from Q0.15 to Q2.13."""
    half = shift_right(x + ONE, 1)
    estimate: Array = _constant(48 / 17, 2) + _times(half, _constant(-32 / 17, 2))
    for _ in range(3):
        error = _constant(1, 2) - _times(half, estimate)
        estimate = estimate + (_times(estimate, error) << 2)
    return estimate


def _table(negative: Array, at_zero: int, mirrored: Array) -> Array:
    return np.concatenate([negative, [at_zero], mirrored[:0:-1]]).astype(np.int16)


@cache
def logistic_table() -> Array:
    """The Q0.15 result for each Q3.12 argument, from the lowest up."""
    x = np.arange(-(2**15), 0, dtype=np.int32)
    upper = saturate(_two_over_one_plus(_exp_of_negative(x, GATE_BITS)) << 1)
    return _table(ONE - upper, _constant(1 / 2), upper)


@cache
def tanh_table(integer_bits: int) -> Array:
    """The Q0.15 result for each int16 argument, from the lowest up."""
    x = np.arange(-(2**15), 0, dtype=np.int32)
    ratio = _two_over_one_plus(_exp_of_negative(x, integer_bits + 1))
    upper = saturate((ratio - _constant(1, 2)) << 2)
    return _table(-upper, 0, upper)


def look_up(table: Array, x: Array) -> Array:
    return np.asarray(table[x + 2**15], np.int64)


def _inverse_root(x: int) -> Rescale:
    """The rescale by `1 / sqrt(x)`, by Newton's method in Q3.28."""
    if x <= 1:
        return Rescale(0, 2**31 - 1, 0)
    pairs = (29 - x.bit_length()) // 2  # Pairs of bits that shift x into [2**27, 2**29).
    half = shift_right(np.array(x << 2 * pairs if pairs >= 0 else x >> -2 * pairs) >> 1, 1)
    root = 1 << 28
    for _ in range(5):
        cube = saturate(high_product(high_product(root, root), root) << 6, np.int32)
        root = int(high_product(3 << 27, root) - high_product(half, cube)) << 3
    root = int(high_product(root, round(math.sqrt(1 / 2) * 2**31)))
    return Rescale(0, root << max(pairs - 11, 0), max(11 - pairs, 0))


def _divide(x: Any, divisor: int) -> Any:
    """C's division, which rounds towards zero."""
    return np.sign(x) * (np.abs(x) // divisor)


def normalize(row: Array, weights: Array, bias: Array, by: Rescale, variance_floor: int) -> Array:
    """Layer normalisation of int16 values, with ten extra bits of intermediate precision."""
    mean = _divide(row.sum() << 10, row.size)
    variance = int(_divide((row * row).sum() * (2**20 // row.size) - mean * mean, 2**20))
    deviations = rescale((row << 10) - mean, _inverse_root(max(variance, 0) or variance_floor))
    return saturate(rescale(shift_right(wrap(deviations * weights + bias), 10), by))

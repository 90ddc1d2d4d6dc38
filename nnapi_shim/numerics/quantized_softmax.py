"""TFLite's softmax of int16, whose tables put it dozens of units from the true one.

Every number has 15 bits of fraction. A row's sum of powers is split as `2**exponent * (1 + f)`, so
that dividing by it takes a look-up of `1 / (1 + f)` and a shift.
"""

import numpy as np

from nnapi_shim.graph import Array, Element, PerTensor, TensorType
from nnapi_shim.numerics.fixed_point import Multiplier
from nnapi_shim.numerics.quantized_functions import interpolate

_SPAN = 2**16 - 1
_MIN_EXPONENT = -10.0
_FRACTIONS = TensorType(Element.INT16, None, PerTensor(2 / _SPAN, 0))


def powers(input_scale: float, beta: float) -> Array:
    """`exp(-beta * d)` for each distance d, in units, below the largest element."""
    exponents = TensorType(Element.INT16, None, PerTensor(-_MIN_EXPONENT / _SPAN, 2**15 - 1))
    scale = float(np.float32(input_scale) * np.float32(beta))
    units = Multiplier.of(scale / exponents.scale).times(-np.arange(2**16))
    stored = np.maximum(units, -_SPAN) + exponents.zero_point
    return interpolate(stored, np.exp, exponents, _FRACTIONS, np.float64)


def reciprocals() -> Array:
    """`1 / (1 + f)` for each fraction f of 16 bits."""
    fractions = TensorType(Element.INT16, None, PerTensor(1 / _SPAN, -(2**15)))
    stored = np.arange(2**16) + fractions.zero_point
    return interpolate(stored, lambda f: 1 / (1 + f), fractions, _FRACTIONS, np.float64)


def softmax(stored: Array, input_scale: float, beta: float, axis: int) -> Array:
    return from_tables(stored, powers(input_scale, beta), reciprocals(), axis)


def from_tables(stored: Array, powers: Array, reciprocals: Array, axis: int) -> Array:
    x = stored.astype(np.int64)
    terms = powers[x.max(axis, keepdims=True) - x].astype(np.int64)
    sums = terms.sum(axis, keepdims=True)
    exponents = np.frexp(sums)[1].astype(np.int64) - 1
    halves = 1 << (exponents - 1)
    fractions = np.minimum((((sums << 16) + halves) >> exponents) - 2**16, _SPAN)
    return np.asarray((terms * reciprocals[fractions] + halves) >> exponents)

"""Element-wise functions, where NumPy lacks one or has other corner cases than TFLite."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnapi_shim.graph import Array, Tensor
from nnapi_shim.numerics.clamp import Clamp


def precisely(function: Callable[[Array], Array], x: Array) -> Array:
    """Correctly rounded, so that a table is the same with every NumPy and on every CPU."""
    return np.asarray(function(x.astype(np.float64)), x.dtype)


# Tables evaluate these formulas in float32, so their order of operations is TFLite's.
def logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + precisely(np.exp, -x)))


def tanh(x: Array) -> Array:
    return precisely(np.tanh, x)


def hard_swish(x: Array) -> Array:
    return np.asarray(x * np.clip(x + 3, 0, 6) / 6)


def erf(x: Array) -> Array:
    return precisely(np.vectorize(math.erf, otypes=[np.float64]), x)


def gelu(x: Array) -> Array:
    erfc = np.vectorize(math.erfc, otypes=[np.float64])
    return np.asarray(0.5 * x * precisely(erfc, x * -math.sqrt(0.5)))


def approximate_gelu(x: Array) -> Array:
    return np.asarray(0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))))


def elu(x: Array, alpha: float) -> Array:
    bend = alpha * precisely(np.expm1, x)
    return np.asarray(np.maximum(x, 0) + np.where(bend < 0, bend, 0))


def rsqrt(x: Array) -> Array:
    return np.asarray(1 / np.sqrt(x))


def truncated_quotient(a: Array, b: Array) -> Array:
    return np.asarray((a - np.fmod(a, b)) // b)


def divide(a: Array, b: Array) -> Array:
    return np.asarray(a / b) if a.dtype.kind == "f" else truncated_quotient(a, b)


def floor_divide(a: Array, b: Array) -> Array:
    """For floats, np.floor_divide gives NaN for an infinite quotient."""
    return np.asarray(np.floor(a / b) if a.dtype.kind == "f" else a // b)


def power(a: Array, b: Array) -> Array:
    """For floats, NumPy 2's np.power takes a square root for 0.5, which is wrong at -0 and -inf."""
    return np.asarray((np.float_power if a.dtype.kind == "f" else np.power)(a, b))


def maximum(a: Array, b: Array) -> Array:
    return np.where(a > b, a, b)  # Unlike np.maximum, and like TFLite, this drops a NaN in a.


def minimum(a: Array, b: Array) -> Array:
    return np.where(a < b, a, b)


def prelu(a: Array, b: Array) -> Array:
    return np.where(a >= 0, a, a * b)


def squared_difference(a: Array, b: Array) -> Array:
    return np.asarray(np.square(a - b))


def truncate(x: Array, to: np.dtype[Any]) -> Array:
    """Saturates. NaN becomes the highest integer, as in LiteRT."""
    limits = np.iinfo(to)
    x = np.maximum(x.astype(np.float64), float(limits.min))
    fits = x < float(limits.max)
    return np.where(fits, np.where(fits, x, 0).astype(to), np.array(limits.max, to))


def truth(tensor: Tensor) -> Array:
    """Any byte but 0 is true, which NumPy's booleans do not promise."""
    return np.asarray(tensor.array.view(np.uint8) != 0)


def clip(x: Array, clamp: Clamp) -> Array:
    """Unlike np.clip with float bounds, this keeps an integer dtype."""
    if clamp == Clamp():
        return x
    if x.dtype.kind == "f":
        return np.asarray(np.clip(x, *clamp))
    limits = np.iinfo(x.dtype)
    low, high = Clamp(limits.min, limits.max).then(clamp)
    return np.asarray(np.clip(x, int(low), int(high)))

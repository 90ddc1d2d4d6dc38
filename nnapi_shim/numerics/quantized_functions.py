"""Functions of one quantised tensor, bit for bit as TFLite's reference kernels compute them.

Each takes a tensor and the output's type, and gives stored values. Devices never repeat this
arithmetic: lowering evaluates it once on every possible input, and gives them a LUT.
"""

from collections.abc import Callable

import numpy as np

from nnapi_shim.graph import Array, Tensor, TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.fixed_point import Multiplier, high_product, shift_right
from nnapi_shim.numerics.quantization import round_half_away, stored_bounds

Formula = Callable[[Array], Array]

_INT16 = np.iinfo(np.int16)
# Where TFLite's table of the logistic function lies one above the curve, which evens out the error
# of interpolating in it.
_RAISED_KNOTS = [
    *(4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39),
    *(40, 41, 43, 44, 45, 46, 49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255),
]


def units_of(x: Tensor) -> Array:
    """Stored values less the zero point."""
    return np.asarray(x.array.astype(np.int64) - x.type.zero_point)


def saturated(units: Array, to: TensorType) -> Array:
    limits = np.iinfo(to.dtype)
    return np.asarray(np.clip(units + to.zero_point, limits.min, limits.max), to.dtype)


def _scale(of: TensorType) -> np.float32:
    return np.float32(of.scale)


def _real(x: Tensor) -> Array:
    return np.asarray(units_of(x).astype(np.float32) * np.array(_scale(x.type), ndmin=1))


def _nearest(x: Array) -> Array:
    return round_half_away(np.nan_to_num(x))


def requantize(x: Tensor, to: TensorType) -> Array:
    return saturated(Multiplier.of(x.type.scale / to.scale).times(units_of(x)), to)


def clip(x: Tensor, to: TensorType, clamp: Clamp) -> Array:
    units = Multiplier.of(x.type.scale / to.scale).times(units_of(x))
    return np.asarray(np.clip(saturated(units, to), *stored_bounds(clamp, to)))


def absolute(x: Tensor, to: TensorType) -> Array:
    return saturated(Multiplier.of(x.type.scale / to.scale).times(np.abs(units_of(x))), to)


def leaky_relu(x: Tensor, to: TensorType, alpha: float) -> Array:
    units, slope = units_of(x), float(np.nan_to_num(alpha))
    above = Multiplier.of(x.type.scale / to.scale).times(units)
    below = Multiplier.of(x.type.scale * abs(slope) / to.scale).times(units)
    return saturated(np.where(units >= 0, above, -below if slope < 0 else below), to)


def sqrt(x: Tensor, to: TensorType) -> Array:
    """Truncates. No input may be negative."""
    return saturated(np.trunc(np.sqrt(_real(x)) / _scale(to)), to)


def rsqrt(x: Tensor, to: TensorType) -> Array:
    """A negative number, which only NNAPI's standard form lets through, counts as 0."""
    if x.dtype.itemsize == 2:
        highest = np.float32(_INT16.max) * _scale(to)
        return sampled(x, to, lambda real: np.where(real > 0, 1 / np.sqrt(real), highest))
    units, extra_bits = units_of(x), 20
    roots = np.rint(2**extra_bits / np.sqrt(np.maximum(units, 1)))
    fraction, exponent = Multiplier.of(1 / np.float64(np.sqrt(_scale(x.type)) * _scale(to)))
    results = Multiplier(fraction, exponent - extra_bits).times(roots)
    return saturated(np.where(units > 0, results, _INT16.max), to)


def hard_swish(x: Tensor, to: TensorType, formula: Formula) -> Array:
    """Multiplies x by a gate from 0 to 1, both as 16-bit fractions."""
    fine_scale = _scale(x.type) / np.float32(128)
    to_output = Multiplier.of(fine_scale / _scale(to))
    to_gate = Multiplier.of(fine_scale / np.float32(3 / 32768))
    if x.dtype.itemsize == 2 or to_output.exponent > 0:  # TFLite has no kernel for these.
        return sampled(x, to, formula)

    def times_fraction(value: Array, multiplier: Multiplier) -> Array:
        return high_product(value, min((multiplier.fraction + 2**15) >> 16, _INT16.max), bits=15)

    def shift_left(value: Array, bits: int) -> Array:
        return np.asarray(np.clip(value << bits, _INT16.min, _INT16.max))

    fine = units_of(x) << 7
    if to_gate.exponent > 0:
        gate = shift_left(times_fraction(shift_left(fine, to_gate.exponent - 1), to_gate), 1)
    else:
        gate = shift_right(times_fraction(fine, to_gate), -to_gate.exponent)
    product = ((gate + 2**15) >> 1) * times_fraction(fine, to_output)
    return saturated(shift_right(np.sign(product) * (abs(product) >> 15), -to_output.exponent), to)


def sampled(x: Tensor, to: TensorType, formula: Formula) -> Array:
    """The formula in float32: evaluated at each 8-bit value, or interpolated for 16-bit ones."""
    if x.dtype.itemsize == 1:
        return saturated(_nearest(formula(_real(x)) * (np.float32(1) / _scale(to))), to)
    return saturated(interpolate(x.array, formula, x.type, to, np.float32).astype(np.int64), to)


def interpolate(
    stored: Array,
    formula: Formula,
    of: TensorType,
    to: TensorType,
    precision: type[np.float32 | np.float64],
) -> Array:
    """Output units for 16-bit values, interpolated linearly between 513 knots."""

    def ends(quantized: TensorType) -> Array:
        limits = np.array([_INT16.min, _INT16.max]) - quantized.zero_point
        return np.asarray(limits.astype(precision) * precision(quantized.scale))

    first, last = ends(of)
    spacing = (last - first) / precision(512)
    inverse_scale = precision(2**16) / np.diff(ends(to))[0]
    places = first + np.arange(513, dtype=precision) * spacing
    heights = formula(places) * inverse_scale
    knots = _nearest(heights[:-1])
    # Each knot moves by half the error that the line makes midway to the next.
    on_curve = _nearest(formula(places[:-1] + spacing / precision(2)) * inverse_scale)
    knots -= _nearest((_nearest((heights[1:] + knots) / 2) - on_curve) / 2)
    knots = np.append(knots, _nearest(formula(np.array([last])) * inverse_scale))
    knots = np.clip(knots, _INT16.min, _INT16.max).astype(np.int64)

    index, offset = np.divmod(stored.astype(np.int64) - _INT16.min, 128)
    slopes = np.diff(knots).astype(np.int16)  # Next to a pole they wrap around, as in TFLite.
    return np.asarray(knots[index] + ((slopes[index] * offset + 64) >> 7)).astype(np.int16)


def _logistic_line(x: Tensor, bits: int, saturation: int) -> tuple[Array, Array]:
    """Which inputs are negative, and the logistic function of `|x| * 2**(9 - bits)`.

    It has `16 + bits` bits of fraction, and is interpolated between 256 knots 1/24 apart.
    """
    multiplier, shift = x.type.scale * 4096 * 3, 0
    while multiplier <= _INT16.max / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    scaled = (units_of(x) * int(min(multiplier, 2**31)) + (1 << shift >> 1)) >> shift

    knots = np.rint(2**16 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64)
    knots[_RAISED_KNOTS] += 1
    index, offset = np.divmod(np.abs(scaled), 1 << bits)
    inside = np.minimum(index, 254)
    line = (knots[inside] << bits) + offset * np.diff(knots)[inside]
    return scaled < 0, np.where(index == inside, line, saturation)


def _is_q15(to: TensorType) -> bool:
    return to.dtype.itemsize == 2 and (to.scale, to.zero_point) == (2**-15, 0)


def logistic(x: Tensor, to: TensorType, formula: Formula) -> Array:
    if not _is_q15(to):
        return sampled(x, to, formula)
    negative, line = _logistic_line(x, 9, _INT16.max << 10)
    return saturated((np.where(negative, 2**25 - 1 - line, line) + 2**9) >> 10, to)


def tanh(x: Tensor, to: TensorType, formula: Formula) -> Array:
    if not _is_q15(to):
        return sampled(x, to, formula)
    negative, line = _logistic_line(x, 8, 0xFFFF << 8)
    return saturated((np.where(negative, 2**23 - 1 - line, line - 2**23) + 2**7) >> 8, to)


def comparison_keys(x: Tensor) -> Array:
    """What TFLite compares: the real numbers in units of 1/256, so closer ones may be equal."""
    return Multiplier.of(x.type.scale).times(units_of(x) << 8).astype(np.int32)

"""Quantisation: between stored values and the real numbers that they stand for.

A stored value less its zero point counts *units*, each of which is worth the scale.
"""

from functools import lru_cache

import numpy as np

from nnapi_shim.graph import (
    Array,
    Element,
    PerAxis,
    PerBlock,
    PerTensor,
    Tensor,
    TensorType,
    derive,
)
from nnapi_shim.graph.constant import Derived
from nnapi_shim.graph.types import Quantization
from nnapi_shim.numerics.clamp import Clamp

# Ratios of scales are capped: a larger one saturates all the same, and infinity times 0 is NaN.
MAX_SCALE_RATIO = 2.0**56


def scales(of: TensorType) -> Array:
    """The float32 scale, or the scales shaped to broadcast against the tensor."""
    match of.quantization:
        case PerAxis(axis=axis, scales=each):
            return each.reshape(-1, *[1] * (len(of.shape) - 1 - axis))
        case PerBlock(size, each):
            return each.astype(np.float32).repeat(size, -1)[..., : of.shape[-1]]
    return np.array(of.scale, np.float32)


def real(tensor: Tensor) -> Array:
    """The numbers that a tensor stands for: float64, unless it holds plain integers or booleans."""
    if tensor.type.is_quantized:
        units = tensor.array.astype(np.float64) - tensor.type.zero_point
        return np.asarray(units * scales(tensor.type).astype(np.float64))
    return tensor.array.astype(np.float64) if tensor.type.is_float else tensor.array


def round_half_away(x: Array) -> Array:
    """C's `round`."""
    whole = np.trunc(x)
    return np.asarray(whole + np.trunc(2 * (x - whole)))


def store(values: Array, to: TensorType) -> Array:
    """`values` as a contiguous array of the type's dtype.

    Floats headed for a quantised type are real numbers: they are divided by the scale in their own
    precision (at least float32), rounded half away from zero and saturated. NaN is the zero point.
    """
    if to.is_quantized and values.dtype.kind == "f":
        precision = np.promote_types(values.dtype, np.float32)
        limits = np.iinfo(to.dtype)
        units = np.nan_to_num(values.astype(precision) / scales(to).astype(precision))
        values = np.clip(round_half_away(units) + to.zero_point, limits.min, limits.max)
    return np.asarray(values, to.dtype, order="C")


def converted(constant: Tensor, to: TensorType) -> Tensor:
    """The same real numbers in another type of the same shape. `stored_form` undoes it."""
    return derive(to, _convert, constant, to)


def _convert(x: Tensor, to: TensorType) -> Array:
    if not x.type.is_quantized:
        return store(x.array, to)
    if to.element is Element.FLOAT32:  # Rounds once, as float64 would, in half the memory.
        values = np.asarray(np.subtract(x.array, x.type.zero_point, dtype=np.float32))
        return np.multiply(values, scales(x.type), out=values)
    if to == as_int8(x.type):
        return np.asarray(x.array ^ np.uint8(0x80)) if x.dtype == np.uint8 else x.array
    return store(real(x), to)


def as_int8(of: TensorType) -> TensorType | None:
    """The int8 type that holds the same real numbers as a quantised type of 8 bits or fewer."""
    if not of.is_quantized or of.element.bits > 8:
        return None
    shifted = PerTensor(of.scale, of.zero_point - 128) if of.dtype == np.uint8 else of.quantization
    return TensorType(Element.INT8, of.dims, shifted)


def is_sign_flip(a: TensorType, b: TensorType) -> bool:
    """Whether they are uint8 and the int8 whose zero point is 128 lower, in either order."""
    is_pair = {a.element, b.element} == {Element.INT8, Element.UINT8}
    return is_pair and as_int8(a) == as_int8(b.with_shape(a.dims))


def stored_form(x: Tensor) -> Tensor:
    """The constant that `x` was `converted` from, with the shape of `x`; or else `x`."""
    if not isinstance(x.data, Derived) or x.data.recipe[0] is not _convert:
        return x
    _, source, to = x.data.recipe
    if x.type == to:
        return stored_form(source)
    is_uniform = isinstance(source.type.quantization, PerTensor | None)
    if is_uniform and x.type.with_shape(to.shape) == to:
        return stored_form(source.with_type(source.type.with_shape(x.shape)))
    return x


def stored_bounds(clamp: Clamp, of: TensorType) -> tuple[int, int]:
    """A clamp's bounds as stored values of a quantised type."""
    return _stored_bounds(clamp, of.element, of.quantization)


@lru_cache(maxsize=1024)  # NumPy is slow on two numbers, and each new shape asks again.
def _stored_bounds(
    clamp: Clamp, element: Element, quantization: Quantization | None
) -> tuple[int, int]:
    with np.errstate(all="ignore"):
        low, high = store(np.array(clamp, np.float32), TensorType(element, (2,), quantization))
    return int(low), int(high)


def accumulator_scales(input: TensorType, filter: TensorType, output: TensorType) -> Array:
    """The float32 multipliers from an accumulator to output units: one, or one per channel."""
    return _accumulator_scales(input.scale, filter, output.scale)


@lru_cache(maxsize=256)  # Each new shape asks again.
def _accumulator_scales(input: float, filter: TensorType, output: float) -> Array:
    product = scales(filter).astype(np.float64).ravel() * float(np.float32(input))
    ratios: Array = np.minimum(product / float(np.float32(output)), MAX_SCALE_RATIO)
    return ratios.astype(np.float32)


def requantize(sums: Array, multipliers: Array, output: TensorType, clamp: Clamp) -> Array:
    """Integer sums as stored values, by the float32 formula that every device follows.

    `rint(float32(sum) * multiplier) + zero_point`, clamped. Channels are the last axis.
    """
    units = np.rint(sums.astype(np.float32) * multipliers) + np.float32(output.zero_point)
    return np.asarray(np.clip(units, *stored_bounds(clamp, output)), output.dtype)


def finish_product(
    sums: Array, input: TensorType, filter: TensorType, output: TensorType, clamp: Clamp
) -> Array:
    """A product's result, from real sums or integer accumulators. Plain integers are kept."""
    if output.is_quantized:
        return requantize(sums, accumulator_scales(input, filter, output), output, clamp)
    return np.asarray(np.clip(sums, *clamp) if output.is_float else sums.astype(np.int64))

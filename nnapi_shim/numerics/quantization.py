"""Between stored values and the real numbers that they stand for."""

import numpy as np

from nnapi_shim.graph import Array, PerAxis, PerBlock, Tensor, TensorType
from nnapi_shim.numerics.clamp import Clamp

# Of two scales. A larger one saturates just the same, and an infinite one would make NaN of a zero.
LARGEST_RATIO = 2.0**56


def scales(of: TensorType) -> Array:
    """The float32 scale, or the scales shaped to broadcast against the tensor."""
    match of.quantization:
        case PerAxis(axis, each):
            return np.array(each, np.float32).reshape(-1, *[1] * (len(of.shape) - 1 - axis))
        case PerBlock(size, each):
            return each.astype(np.float32).repeat(size, -1)[..., : of.shape[-1]]
    return np.array(of.scale, np.float32)


def real(tensor: Tensor) -> Array:
    """The numbers that a tensor stands for: float64, unless it holds plain integers or booleans."""
    if tensor.type.is_quantized:
        steps = tensor.array.astype(np.float64) - tensor.type.zero_point
        return np.asarray(steps * scales(tensor.type).astype(np.float64))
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
        steps = np.nan_to_num(values.astype(precision) / scales(to).astype(precision))
        values = np.clip(round_half_away(steps) + to.zero_point, limits.min, limits.max)
    return np.asarray(values, to.dtype, order="C")


def stored_bounds(clamp: Clamp, of: TensorType) -> tuple[int, int]:
    """A clamp's bounds as stored values of a quantised type."""
    with np.errstate(all="ignore"):
        low, high = store(np.array(clamp, np.float32), of).tolist()
    return low, high


def accumulator_scales(input: TensorType, filter: TensorType, output: TensorType) -> Array:
    """What one unit of a sum of products is worth in output steps: one float32, or one each."""
    product = scales(filter).astype(np.float64).ravel() * float(np.float32(input.scale))
    ratios: Array = np.minimum(product / float(np.float32(output.scale)), LARGEST_RATIO)
    return ratios.astype(np.float32)


def requantize(sums: Array, multipliers: Array, output: TensorType, clamp: Clamp) -> Array:
    """Integer sums as stored values, by the float32 formula that every device follows.

    `rint(float32(sum) * multiplier) + zero_point`, clamped. Channels are the last axis.
    """
    steps = np.rint(sums.astype(np.float32) * multipliers) + np.float32(output.zero_point)
    return np.asarray(np.clip(steps, *stored_bounds(clamp, output)), output.dtype)

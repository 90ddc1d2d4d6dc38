"""Keeps the sums of 8-bit products inside the int32 in which every device adds them up."""

import numpy as np

from nnapi_shim._enums import BinaryFunction
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.compiler.lowering.compose import binary
from nnapi_shim.graph import Array, Tensor, TensorType
from nnapi_shim.numerics.quantization import accumulator_scales

_MAX_SUM = np.iinfo(np.int32).max
_UNITS = 255  # Between the ends of an 8-bit type.
# A bias may be moved by less than this many output units, which changes a result by at most one.
_NEGLIGIBLE = 0.5


def _farthest(of: TensorType) -> int:
    """How many units an int8 value can be from its zero point."""
    return max(of.zero_point + 128, 127 - of.zero_point)


def may_wrap(a: TensorType, b: TensorType, terms: int) -> bool:
    """Whether a sum of so many products may leave int32, without any bias."""
    return terms * _farthest(a) * _farthest(b) > _MAX_SUM


def _magnitudes(weights: Array, zero_point: int, axis: int) -> Array:
    """For each index of the axis, the sum of its weights' distances from the zero point."""
    others = tuple(a for a in range(weights.ndim) if a != axis)
    return np.asarray(np.abs(weights.astype(np.int16) - zero_point).sum(others, np.int64))


def fitting_bias(
    b: Builder, image: Tensor, weights: Tensor, bias: Tensor, output: TensorType, axis: int
) -> Tensor | None:
    """A bias with which no sum wraps, and that gives the same results. None if there is none.

    Converters saturate the bias of a channel whose weights are tiny. There, and where the output
    saturates whatever the input, the bias can give way to the products. `axis` is the outputs' in
    `weights`.
    """
    most = weights.size // weights.shape[axis] * _farthest(weights.type) * _farthest(image.type)
    size = np.array(_MAX_SUM + 1) if not bias.is_constant else np.abs(bias.array, dtype=np.int64)
    if size.max(initial=0) + most <= _MAX_SUM:
        return bias
    reach: Array = np.full(bias.shape, most)
    if weights.is_constant:
        reach = weights.summary(_magnitudes, weights.type.zero_point, axis) * _farthest(image.type)

    room = _MAX_SUM - reach
    if (size <= room).all():
        return bias
    scales = accumulator_scales(image.type, weights.type, output).astype(np.float64)
    saturates = (room - reach) * scales > _UNITS
    if ((room < 0) | ~(saturates | ((size - room) * scales < _NEGLIGIBLE))).any():
        return None
    low, high = (-room).astype(np.int32), room.astype(np.int32)
    if bias.is_constant:
        return bias.with_value(np.clip(bias.array, low, high))
    raised = binary(b, BinaryFunction.MAXIMUM, bias, Tensor.of(low))
    return binary(b, BinaryFunction.MINIMUM, raised, Tensor.of(high))

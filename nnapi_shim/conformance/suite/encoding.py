"""Turns the numbers that a recipe draws into a tensor of any type."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim.graph import Array, PerAxis, Tensor
from nnapi_shim.numerics.quantization import store
from nnapi_shim.ops.schema.operand_types import declared_type
from nnapi_shim.ops.schema.slots import BOOL8, I32, QUANT8, S8_CHANNEL, U16

_INTEGER_STEPS = 250  # What 1.0 becomes in an int32 tensor without a scale.


class Quantization(NamedTuple):
    scale: float = 0.0
    zero_point: int = 0
    channels: PerAxis | None = None

    @staticmethod
    def of(tensor: Tensor) -> Quantization:
        return Quantization(tensor.type.scale, tensor.type.zero_point, tensor.type.per_axis)


def covering(
    values: Array, code: OperandCode, rng: np.random.Generator, channel_axis: int = 0
) -> Quantization:
    """Parameters under which these real numbers, and 0, take up most of a type's range."""
    limits = np.iinfo(declared_type(code).dtype)
    if code == S8_CHANNEL:
        by_channel = np.moveaxis(values, channel_axis, 0).reshape(values.shape[channel_axis], -1)
        reach = np.maximum(np.abs(by_channel).max(axis=1), 1e-3)
        scales = (reach * rng.uniform(1, 2, reach.shape) / limits.max).astype(np.float32)
        return Quantization(channels=PerAxis(channel_axis, tuple(scales.tolist())))
    low, high = rng.uniform(1, 1.4, 2) * [min(values.min(), 0), max(values.max(), 1e-3)]
    if code not in (*QUANT8, U16):
        return Quantization(float(np.float32(max(-low, high) / limits.max)))
    scale = float(np.float32((high - low) / (limits.max - limits.min)))
    return Quantization(scale, limits.min - round(low / scale))


def encode(
    values: Array, code: OperandCode, quantization: Quantization | None, rng: np.random.Generator
) -> Tensor:
    """Integers are stored as they are. Floats are real numbers, to be fitted to the type."""
    type = declared_type(code, values.shape)
    if type.is_quantized and quantization is None:
        quantization = covering(values, code, rng)
    if type.is_quantized or (code == I32 and quantization):
        type = declared_type(code, values.shape, *quantization or ())
    if values.dtype.kind == "f" and code == BOOL8:
        values = values > 0
    elif values.dtype.kind == "f" and code == I32:
        values = np.rint(values / type.scale if type.scale else values * _INTEGER_STEPS)
    elif type.is_float:  # A device may flush denormals, even in a copy.
        values = np.where(np.abs(values) < np.finfo(type.dtype).tiny, 0.0, values)
    return Tensor(type, store(values, type))

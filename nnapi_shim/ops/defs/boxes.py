"""Axis-aligned boxes, as rows of (low, low, high, high): what the detection operations share."""

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim.graph import Array, Element, ExecutionError, Tensor
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import QUANT8, U16


def coordinates(lead: OperandCode) -> OperandCode:
    return U16 if lead in QUANT8 else lead


def real32(tensor: Tensor) -> Array:
    """Float32, as on Android and in TFLite: a comparison at a threshold must fall the same way."""
    return real(tensor).astype(np.float32)


def check_shape(call: Call, name: str, *shape: int) -> None:
    tensor = getattr(call, name)
    call.require(tensor.shape == shape, name, f"must have the shape {list(shape)}")
    eighths = (tensor.type.scale, tensor.type.zero_point) == (0.125, 0)
    call.require(
        tensor.element is not Element.UINT16 or eighths,
        name,
        "must have scale 0.125 and zero point 0",
    )


def check_values(call: Call, condition: Array, name: str, cause: str) -> None:
    if not np.all(condition):
        raise ExecutionError(str(call.error(name, cause)))


def check_corners(call: Call, name: str, boxes: Array) -> None:
    check_values(call, boxes[..., :2] <= boxes[..., 2:], name, "has a box of negative size")


def check_batches(call: Call, images: int) -> None:
    indices = call.batches.array
    check_values(call, (indices >= 0) & (indices < images), "batches", "has an index out of range")

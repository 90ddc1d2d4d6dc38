"""What a TFLite tensor is called in NNAPI, or else in our extension's descriptor."""

from functools import lru_cache

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim._ffi import ffi
from nnapi_shim.client import OperandType
from nnapi_shim.tflite.model.constants import Packed
from nnapi_shim.tflite.model.graph import Shape, Tensor
from nnapi_shim.tflite.model.refusals import Unsupported

_PLAIN = {
    np.dtype("bool"): OperandCode.TENSOR_BOOL8,
    np.dtype("float16"): OperandCode.TENSOR_FLOAT16,
    np.dtype("float32"): OperandCode.TENSOR_FLOAT32,
}
# NNAPI has no plain 8- or 16-bit integers, so those get a scale of 1.
_QUANTIZED = {
    np.dtype("int8"): OperandCode.TENSOR_QUANT8_ASYMM_SIGNED,
    np.dtype("int16"): OperandCode.TENSOR_QUANT16_SYMM,
    np.dtype("uint8"): OperandCode.TENSOR_QUANT8_ASYMM,
    np.dtype("uint16"): OperandCode.TENSOR_QUANT16_ASYMM,
}
# Older quantisers give a pruned channel the scale 0, which NNAPI forbids.
_NEGLIGIBLE_SCALE = 2.0**-80


_plain_type = lru_cache(maxsize=256)(OperandType)  # Most operands have one of a few.


def standard_type(tensor: Tensor, dims: Shape) -> OperandType | None:
    """None if NNAPI has no such type. int2 and int4 count as int8."""
    if tensor.dtype in _PLAIN:
        return _plain_type(_PLAIN[tensor.dtype], dims)
    if tensor.dtype == np.int32:
        return OperandType(OperandCode.TENSOR_INT32, dims, tensor.scale, tensor.zero_point)
    if tensor.dtype not in _QUANTIZED or (tensor.dtype == np.int16 and tensor.zero_point):
        return None
    if len(tensor.scales) <= 1:
        code = _QUANTIZED[tensor.dtype] if tensor.code is None else tensor.code
        return OperandType(code, dims, tensor.scale or 1.0, tensor.zero_point)
    # NNAPI insists on knowing the size along which the scales run.
    dims = tuple(len(tensor.scales) if i == tensor.axis else n for i, n in enumerate(dims))
    code = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
    return OperandType(code, dims, channel_scales=_scales(tensor), channel_axis=tensor.axis)


def descriptor(tensor: Tensor) -> bytes:
    """The shim_tensor_descriptor of csrc/api/extension.h, and the scales."""
    scales = _scales(tensor) if tensor.dtype in _QUANTIZED else ()
    element = f"int{tensor.load.bits}" if isinstance(tensor.load, Packed) else tensor.dtype.name
    fields = {
        "element": element.encode(),
        "zero_point": tensor.zero_point,
        "axis": tensor.axis if len(scales) > 1 else -1,
        "block_size": tensor.block_size,
        "is_exact_shape": tensor.is_constant,
    }
    head = ffi.new("shim_tensor_descriptor*", fields)
    tail = tensor.block_scales.value if tensor.block_scales else np.array(scales, np.float32)
    return bytes(ffi.buffer(head)) + tail.tobytes()


def crosses_unchanged(tensor: Tensor) -> bool:
    """Whether its operand stands for exactly the same real numbers."""
    if tensor.block_scales:
        return False
    if tensor.dtype not in _QUANTIZED or tensor.dtype == np.uint16:
        return tensor.dtype == np.float16
    has_scales = bool(tensor.scales) and min(tensor.scales) > 0
    return has_scales and (len(tensor.scales) == 1 or _is_symmetric_int8(tensor))


def _is_symmetric_int8(tensor: Tensor) -> bool:
    return tensor.dtype == np.int8 and not any(tensor.zero_points)


def _scales(tensor: Tensor) -> tuple[float, ...]:
    if len(tensor.scales) <= 1:
        return (tensor.scale or 1.0,)
    if not _is_symmetric_int8(tensor):
        raise Unsupported(f"tensor {tensor.index} has several scales but is not symmetric int8")
    if all(tensor.scales):
        return tensor.scales
    return tuple(scale or _NEGLIGIBLE_SCALE for scale in tensor.scales)

"""What a TFLite tensor is called in NNAPI, and the feature level that each name needs."""

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim.client import OperandType
from nnapi_shim.tflite.model.graph import Declined, Shape, Tensor

_PLAIN = {
    np.dtype("bool"): OperandCode.TENSOR_BOOL8,
    np.dtype("complex64"): OperandCode.TENSOR_COMPLEX64,
    np.dtype("float16"): OperandCode.TENSOR_FLOAT16,
    np.dtype("float32"): OperandCode.TENSOR_FLOAT32,
    np.dtype("int64"): OperandCode.TENSOR_INT64,
}
_QUANTIZED = {
    np.dtype("int8"): OperandCode.TENSOR_QUANT8_ASYMM_SIGNED,
    np.dtype("int16"): OperandCode.TENSOR_QUANT16_SYMM,
    np.dtype("uint8"): OperandCode.TENSOR_QUANT8_ASYMM,
    np.dtype("uint16"): OperandCode.TENSOR_QUANT16_ASYMM,
}
# Older quantisers give a pruned channel the scale 0, which NNAPI forbids.
_NEGLIGIBLE_SCALE = 2.0**-80


def operand_type(tensor: Tensor, dims: Shape) -> OperandType:
    """NNAPI has no plain 8- or 16-bit integers, so those get a scale of 1."""
    if tensor.dtype in _PLAIN:
        return OperandType(_PLAIN[tensor.dtype], dims)
    if tensor.dtype == np.int32:
        return OperandType(OperandCode.TENSOR_INT32, dims, tensor.scale, tensor.zero_point)
    if tensor.dtype == np.int16 and tensor.zero_point:
        return OperandType(OperandCode.TENSOR_QUANT16_OFFSET, dims, tensor.scale, tensor.zero_point)
    if len(tensor.scales) <= 1:
        code = _QUANTIZED[tensor.dtype] if tensor.code is None else tensor.code
        return OperandType(code, dims, tensor.scale or 1.0, tensor.zero_point)
    if tensor.dtype != np.int8 or any(tensor.zero_points):
        raise Declined(f"tensor {tensor.index} has several scales but is not symmetric int8")
    # NNAPI insists on knowing the size along which the scales run.
    dims = tuple(len(tensor.scales) if i == tensor.axis else n for i, n in enumerate(dims))
    scales = tensor.scales
    if not all(scales):
        scales = tuple(scale or _NEGLIGIBLE_SCALE for scale in scales)
    code = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
    return OperandType(code, dims, channel_scales=scales, channel_axis=tensor.axis)

"""The weights and biases of convolutions and dense layers."""

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim.tflite.mapping.builder import Argument, Omitted
from nnapi_shim.tflite.model.graph import Tensor, constant
from nnapi_shim.tflite.model.refusals import Unsupported

ZERO_POINT = "dynamic-range weights with a zero point"


def filter_operand(weights: Tensor, image: Tensor) -> Tensor:
    """Beside float activations the host reads uint8 weights as int8, which old files rely on."""
    if not image.is_float or weights.is_float:
        return weights
    if any(weights.zero_points):
        raise Unsupported("its weights have a zero point, which the host ignores or refuses")
    return weights.with_value(weights.value.view(np.int8)) if weights.dtype == np.uint8 else weights


def bias_operand(bias: Tensor | None, image: Tensor, weights: Tensor, axis: int = 0) -> Argument:
    """Standard NNAPI has no optional bias, so a missing one is zeros."""
    if bias is not None:  # The host counts only its elements.
        return bias.with_value(bias.value.ravel()) if bias.is_constant and bias.rank != 1 else bias
    if image.is_float:
        dtype, code, scale = image.dtype, OperandCode.TENSOR_FLOAT32, 0.0
    elif image.dtype == np.int16:
        dtype, code, scale = np.dtype(np.int64), OperandCode.TENSOR_INT32, 0.0
    else:
        dtype, code, scale = (
            np.dtype(np.int32),
            OperandCode.TENSOR_INT32,
            image.scale * weights.scale,
        )
    if not weights.is_constant:
        return Omitted(code)
    return constant(np.zeros(weights.shape[axis], dtype), scale)

"""How NumPy holds the elements of NNAPI's operands, on both sides of the C API."""

from typing import Any

from numpy.typing import NDArray

from nnapi_shim._enums import OperandCode

Array = NDArray[Any]
Shape = tuple[int, ...]

SCALARS = {
    OperandCode.BOOL: "bool",
    OperandCode.FLOAT16: "float16",
    OperandCode.FLOAT32: "float32",
    OperandCode.INT32: "int32",
    OperandCode.UINT32: "uint32",
}
PLAIN_TENSORS = {
    OperandCode.TENSOR_BOOL8: "bool",
    OperandCode.TENSOR_FLOAT16: "float16",
    OperandCode.TENSOR_FLOAT32: "float32",
    OperandCode.TENSOR_INT32: "int32",
}
QUANTIZED_TENSORS = {
    OperandCode.TENSOR_QUANT8_ASYMM: "uint8",
    OperandCode.TENSOR_QUANT8_ASYMM_SIGNED: "int8",
    OperandCode.TENSOR_QUANT8_SYMM: "int8",
    OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL: "int8",
    OperandCode.TENSOR_QUANT16_ASYMM: "uint16",
    OperandCode.TENSOR_QUANT16_SYMM: "int16",
}
# The plain tensors that our extension adds. They have these codes only behind the C API.
EXTENSION_TENSORS = {
    OperandCode.TENSOR_INT64: "int64",
    OperandCode.TENSOR_COMPLEX64: "complex64",
}

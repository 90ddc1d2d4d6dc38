"""NNAPI's operand types. Its rules tell apart some that are alike to the compiler.

The table checks an operation by these codes. Lowering drops them.
"""

from __future__ import annotations

from dataclasses import field
from functools import lru_cache

from nnapi_shim._dtypes import EXTENSION_TENSORS, PLAIN_TENSORS, QUANTIZED_TENSORS, SCALARS
from nnapi_shim._enums import OperandCode
from nnapi_shim.graph import Element, PerAxis, PerBlock, PerTensor, Shape, Tensor, TensorType
from nnapi_shim.graph.types import Quantization, plain_type

_SCALARS = SCALARS | {OperandCode.MODEL: "uint8"}
_PLAIN = PLAIN_TENSORS | EXTENSION_TENSORS
_ELEMENTS = {
    code: Element.of(name) for code, name in (_SCALARS | QUANTIZED_TENSORS | _PLAIN).items()
}
_ELEMENTS[OperandCode.TENSOR_DESCRIBED] = Element.UINT8  # Until its descriptor comes.
_PLAIN_CODES = {_ELEMENTS[code]: code for code in _PLAIN}
# The first of each dtype is the most general.
_QUANTIZED_CODES = {name: code for code, name in reversed(QUANTIZED_TENSORS.items())}


class DeclaredType(TensorType):
    """A type as the caller gave it. A plain one may have a scale too, as an int32 bias does."""

    code: OperandCode = field(kw_only=True)

    def __post_init__(self) -> None:
        TensorType.__post_init__(self)
        self.is_quantized = self.code in QUANTIZED_TENSORS

    def with_shape(self, dims: Shape | None) -> DeclaredType:
        if dims == self.dims:
            return self
        if self.quantization is None:
            return _plain_declared_type(self.code, self.element, dims)
        return DeclaredType(self.element, dims, self.quantization, code=self.code)

    def __str__(self) -> str:
        return self.code.name if self.code in _SCALARS else self.described_as(self.code.name)


@lru_cache(maxsize=1024)  # As `plain_type` is.
def _plain_declared_type(code: OperandCode, element: Element, dims: Shape | None) -> DeclaredType:
    return DeclaredType(element, dims, code=code)


def declared_type(
    code: OperandCode,
    dims: Shape | None = None,
    scale: float = 0.0,
    zero_point: int = 0,
    per_axis: PerAxis | None = None,
) -> DeclaredType:
    if not (scale or zero_point or per_axis):
        return _plain_declared_type(code, _ELEMENTS[code], dims)
    return DeclaredType(_ELEMENTS[code], dims, per_axis or PerTensor(scale, zero_point), code=code)


def described_type(
    element: Element, dims: Shape | None, quantization: Quantization | None
) -> DeclaredType:
    """Any type, under the code of those that are computed with alike.

    One that has no kernels keeps TENSOR_DESCRIBED, which no operation takes.
    """
    code = None
    if isinstance(quantization, PerAxis):
        code = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL if element.dtype == "int8" else None
    elif isinstance(quantization, PerBlock):  # Being packed, it is a constant.
        code = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL if element is Element.INT4 else None
    elif isinstance(quantization, PerTensor):
        code = _QUANTIZED_CODES.get(element.dtype.name, _PLAIN_CODES.get(element))
    elif quantization is None:
        code = _PLAIN_CODES.get(element)
    code = OperandCode.TENSOR_DESCRIBED if code is None else code
    return DeclaredType(element, dims, quantization, code=code)


def undeclared(type: TensorType) -> TensorType:
    """What the compiler needs to know of it."""
    if not type.is_quantized:
        return plain_type(type.element, type.dims)
    if not isinstance(type, DeclaredType):
        return type
    return TensorType(type.element, type.dims, type.quantization or PerTensor(0.0))


def code_of(operand: Tensor | TensorType) -> OperandCode:
    """One that was not declared, such as `Tensor.of` makes, is a plain tensor."""
    type = operand.type if isinstance(operand, Tensor) else operand
    return type.code if isinstance(type, DeclaredType) else _PLAIN_CODES[type.element]


def is_scalar(type: TensorType) -> bool:
    return isinstance(type, DeclaredType) and type.code in _SCALARS

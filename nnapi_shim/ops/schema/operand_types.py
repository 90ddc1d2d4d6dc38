"""NNAPI's operand types. Its rules tell apart some that are alike to the compiler.

The table checks an operation by these codes. Lowering drops them.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from nnapi_shim._dtypes import EXTENSION_TENSORS, PLAIN_TENSORS, QUANTIZED_TENSORS, SCALARS
from nnapi_shim._enums import OperandCode
from nnapi_shim.graph import Element, PerAxis, PerTensor, Shape, Tensor, TensorType

_SCALARS = SCALARS | {OperandCode.MODEL: "uint8"}
_PLAIN = PLAIN_TENSORS | EXTENSION_TENSORS
_ELEMENTS = {
    code: Element.of(name) for code, name in (_SCALARS | QUANTIZED_TENSORS | _PLAIN).items()
}
_PLAIN_CODES = {_ELEMENTS[code]: code for code in _PLAIN}


@dataclass(frozen=True, slots=True)
class DeclaredType(TensorType):
    """A type as the caller gave it. A plain one may have a scale too, as an int32 bias does."""

    code: OperandCode = field(kw_only=True)

    @property
    def is_quantized(self) -> bool:
        return self.code in QUANTIZED_TENSORS

    def with_shape(self, dims: Shape | None) -> DeclaredType:
        return DeclaredType(self.element, dims, self.quantization, code=self.code)

    def __str__(self) -> str:
        return self.code.name if self.code in _SCALARS else self.described_as(self.code.name)


def declared_type(
    code: OperandCode,
    dims: Shape | None = None,
    scale: float = 0.0,
    zero_point: int = 0,
    per_axis: PerAxis | None = None,
) -> DeclaredType:
    per_tensor = PerTensor(scale, zero_point) if scale or zero_point else None
    return DeclaredType(_ELEMENTS[code], dims, per_axis or per_tensor, code=code)


def undeclared(type: TensorType) -> TensorType:
    """What the compiler needs to know of it."""
    quantization = (type.quantization or PerTensor(0.0)) if type.is_quantized else None
    return TensorType(type.element, type.dims, quantization)


def code_of(operand: Tensor | TensorType) -> OperandCode:
    """One that was not declared, such as `Tensor.of` makes, is a plain tensor."""
    type = operand.type if isinstance(operand, Tensor) else operand
    return type.code if isinstance(type, DeclaredType) else _PLAIN_CODES[type.element]


def is_scalar(type: TensorType) -> bool:
    return isinstance(type, DeclaredType) and type.code in _SCALARS

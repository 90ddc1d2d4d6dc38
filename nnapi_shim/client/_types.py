"""Operand types, and how NumPy values become operands."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nnapi_shim._dtypes import PLAIN_TENSORS, QUANTIZED_TENSORS, SCALARS
from nnapi_shim._dtypes import Array as Array
from nnapi_shim._dtypes import Shape as Shape
from nnapi_shim._ffi import ffi

_DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(name) for code, name in (SCALARS | PLAIN_TENSORS | QUANTIZED_TENSORS).items()
}
_SCALAR_CODES = {name: code for code, name in SCALARS.items()}
_TENSOR_CODES = {name: code for code, name in PLAIN_TENSORS.items()}
_NARROWED = {"float64": "float32", "int64": "int32"}  # What Python's own numbers become.


@dataclass(frozen=True, slots=True)
class OperandType:
    """As in the C API, a 0 in `shape` is an unknown size, and () on a tensor an unknown rank."""

    code: int  # An OperandCode, or what Model.extension_operand_code returned.
    shape: Shape = ()
    scale: float = 0.0
    zero_point: int = 0
    channel_scales: tuple[float, ...] | None = None  # For TENSOR_QUANT8_SYMM_PER_CHANNEL.
    channel_axis: int = 0

    def __post_init__(self) -> None:
        if type(self.shape) is not tuple:
            object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        if self.channel_scales is not None:
            object.__setattr__(self, "channel_scales", tuple(self.channel_scales))

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """How NumPy holds the elements. None for MODEL and for the types of extensions."""
        return _DTYPES.get(self.code)

    @property
    def has_shape(self) -> bool:
        """Whether the rank and every size are known."""
        return self.code in SCALARS or (bool(self.shape) and 0 not in self.shape)

    def with_shape(self, shape: Shape) -> OperandType:
        return replace(self, shape=shape)


def c_type(type: OperandType) -> tuple[Any, Any]:
    """An ANeuralNetworksOperandType*, and the array that it points to and does not own."""
    sizes = ffi.new("uint32_t[]", type.shape) if type.shape else ffi.NULL
    fields = (type.code, len(type.shape), sizes, type.scale, type.zero_point)
    return ffi.new("ANeuralNetworksOperandType*", fields), sizes


def infer_type(value: Array) -> OperandType:
    name = _NARROWED.get(value.dtype.name, value.dtype.name)
    code = (_TENSOR_CODES if value.ndim else _SCALAR_CODES).get(name)
    if code is None:
        raise TypeError(f"a value of dtype {value.dtype} needs an explicit OperandType")
    return OperandType(code, value.shape)


def convert(value: ArrayLike, type: OperandType) -> Array:
    """A contiguous, aligned array of the type's dtype. Floats may round; integers must fit.

    `bytes` are taken as they are.
    """
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    array = np.asarray(value)
    dtype = type.dtype
    if dtype is not None and dtype != array.dtype:
        with np.errstate(all="ignore"):
            converted = array.astype(dtype, casting="same_kind" if dtype.kind == "f" else "unsafe")
        if dtype.kind != "f" and not np.array_equal(converted, array):
            raise ValueError(f"these {array.dtype} values do not fit an operand that holds {dtype}")
        array = converted
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()

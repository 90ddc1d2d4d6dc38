"""Changes of element type."""

from dataclasses import replace

import numpy as np

from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim.graph import UNKNOWN, Array, Element, PerTensor, TensorType
from nnapi_shim.numerics import functions
from nnapi_shim.numerics.functions import truth
from nnapi_shim.numerics.quantization import converted, store
from nnapi_shim.numerics.quantized_functions import requantize
from nnapi_shim.ops.defs.unary import input_shape
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    BOOL8,
    C64,
    F16,
    FLOATS,
    I32,
    I64,
    QUANT8,
    S8,
    S8_CHANNEL,
    S8_SYMM,
    S16,
    U8,
    U16,
    Slot,
    dialect,
)
from nnapi_shim.ops.schema.table import Op


def _extended_quantized_types(lead: OperandCode) -> tuple[OperandCode, ...]:
    return (S16,) if lead in FLOATS else (S16, I32)


def _check_quantize(call: Call) -> None:
    call.require(call.output.type.scale > 0, "output", "must have a scale")


def _quantize(call: Call) -> Array:
    x, to = call.input, call.output.type
    if x.type.is_quantized:
        return requantize(x, to)
    if not call.ties_to_even:
        return np.asarray(x.array)
    units = np.rint(x.array.astype(np.float32) / np.float32(to.scale))
    return store(units, in_units(to))


def in_units(of: TensorType) -> TensorType:
    """The same stored values, with a scale of 1."""
    return replace(of, quantization=PerTensor(1.0, of.zero_point))


Op(
    code=OperationCode.QUANTIZE,
    types=FLOATS,
    extended_types=(*QUANT8, S16),
    inputs=(Slot("input"), dialect("ties_to_even")),  # Of floats. Android's go away from zero.
    outputs=(Slot("output", QUANT8, _extended_quantized_types),),
    check=_check_quantize,
    shape=input_shape,
    reference=_quantize,
)


def _dequantize(call: Call) -> Array:
    return converted(call.input, TensorType(Element.FLOAT32, call.input.shape)).array


Op(
    code=OperationCode.DEQUANTIZE,
    types=(*QUANT8, S8_SYMM, S8_CHANNEL),
    extended_types=(F16, S16),
    inputs=(Slot("input", max_rank=4),),
    outputs=(Slot("output", FLOATS),),
    shape=input_shape,
    reference=_dequantize,
)

_CONVERTIBLE = (*FLOATS, I32, U8)
_COPYABLE = (BOOL8, S8, S8_SYMM, S16, U16)


def _cast_types(lead: OperandCode) -> tuple[OperandCode, ...]:
    return _CONVERTIBLE if lead in _CONVERTIBLE else (lead,)


def _check_cast(call: Call) -> None:
    given, wanted = call.input.type.dims, call.output.type.dims
    if given and wanted and UNKNOWN not in wanted and not call.extended:
        call.require(given == wanted, "output", "must have the input's shape")


def saturates(call: Call) -> bool:
    elements = call.input.element, call.output.element
    return elements == (Element.INT32, Element.UINT8) and not call.wraps


def _cast(call: Call) -> Array:
    """Scales play no part. Integers wrap around, except where `saturates`."""
    to = call.output.dtype
    x = truth(call.input) if call.input.element is Element.BOOL else call.input.array
    if to.kind != "c":
        x = x.real
    if x.dtype.kind == "f" and to.kind in "iu":
        x = functions.truncate(x, to)
    elif saturates(call):
        x = np.clip(x, 0, 255)
    return np.asarray(x).astype(to)


Op(
    code=OperationCode.CAST,
    types=_CONVERTIBLE + _COPYABLE,
    extended_types=(I64, C64),
    inputs=(Slot("input"), dialect("wraps")),
    outputs=(Slot("output", _cast_types, (*_CONVERTIBLE, *_COPYABLE, I64, C64)),),
    check=_check_cast,
    shape=input_shape,
    reference=_cast,
)

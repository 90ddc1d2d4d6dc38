"""Helpers for the operations that only move stored values, whatever those stand for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim.graph import Shape, Tensor
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    BOOL8,
    C64,
    FLOATS,
    I32,
    I64,
    QUANT8,
    S8_SYMM,
    S16,
    U16,
    Slot,
    parameter,
    same,
)
from nnapi_shim.ops.schema.table import Op

ANY = (*FLOATS, *QUANT8, I32, I64, BOOL8, S8_SYMM, S16, U16, C64)
NUMBERS = (*FLOATS, *QUANT8, I32)
INDICES = (I32, I64)


def integers(name: str, **rules: Any) -> Slot:
    """A parameter that is a tensor of sizes or axes. The extended form may omit an empty one."""
    return parameter(name, I32, extended_types=I64, **rules)


def integer(name: str, **rules: Any) -> Slot:
    """A scalar parameter, which the extended form also takes as a tensor of one element."""
    return parameter(name, OperandCode.INT32, extended_types=INDICES, **rules)


def vector(call: Call, name: str, length: int | None = None) -> list[int]:
    """The values in an `integers` slot."""
    tensor = call.operand(name)
    values = np.zeros(0, int) if tensor is None or tensor.omitted else tensor.array
    call.require(values.ndim == 1 or call.extended, name, "must have rank 1")
    call.require(length in (None, values.size), name, f"must have {length} elements")
    return list(values.ravel().tolist())


def scalar(call: Call, name: str) -> Any:
    """The value of a parameter that has one element."""
    value = np.asarray(getattr(call, name))
    call.require(value.size == 1, name, "must have one element")
    return value.item()


def axis_of(call: Call, rank: int, name: str = "axis", *, negative: bool = True) -> int:
    """An `integer` slot as an axis from 0. The extended form always takes negative ones."""
    axis: int = scalar(call, name)
    lowest = -rank if negative or call.extended else 0
    call.require(lowest <= axis < rank, name, f"must be from {lowest} to {rank - 1}")
    return axis % rank


def check_quantized_alike(call: Call) -> None:
    """TFLite passes the stored values on whatever their scales, and so does the extended form."""
    op, node = call.node.op, call.node
    if op.extended or op.lenient:
        return
    operands = zip(op.input_slots + op.output_slots, node.inputs + node.outputs, strict=True)
    first, *others = (tensor for slot, tensor in operands if slot.types is same)
    for tensor in others:
        alike = not tensor.type.is_quantized or _quantization(tensor) == _quantization(first)
        call.require(alike, tensor, f"must have the scale and zero point of {first.type}")


def _quantization(tensor: Tensor) -> tuple[float, int]:
    return tensor.type.scale, tensor.type.zero_point


def mover(
    *,
    shape: Callable[[Call], Shape | list[Shape]],
    types: tuple[OperandCode, ...] = ANY,
    extended_types: tuple[OperandCode, ...] = ANY,
    **entry: Any,
) -> Op:
    """Declares an operation whose outputs are quantised as its inputs are."""

    def checked_shape(call: Call) -> Shape | list[Shape]:
        check_quantized_alike(call)
        return shape(call)

    added = tuple(code for code in extended_types if code not in types)
    return Op(types=types, extended_types=added, shape=checked_shape, **entry)

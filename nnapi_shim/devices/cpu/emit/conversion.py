"""The instructions that change an element's type."""

import numpy as np

from nnapi_shim._enums import BinaryFunction, ElementType, MapOpcode
from nnapi_shim.devices.cpu.emit.elementwise import float_binary, look_up
from nnapi_shim.devices.cpu.emit.program import (
    SCALAR,
    Instruction,
    Operands,
    Value,
    instructions_of,
)
from nnapi_shim.graph import Element, Node, Tensor
from nnapi_shim.numerics.quantization import real, scales, store
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.elementwise import Binary, Cast, every_value
from nnapi_shim.primitives.storage import Convert


def _quantization(x: Tensor, scale: float, zero_point: int) -> bytes:
    is_signed = x.dtype.kind == "i"
    return params("nk_quantization_params", scale=scale, zero_point=zero_point, is_signed=is_signed)


def _dequantize(operands: Operands, x: Tensor, scale: float = 1.0, zero_point: int = 0) -> Value:
    fields = _quantization(x, scale, zero_point)
    return Instruction(MapOpcode.DEQUANTIZE, [operands.value(x)], 4, fields)


def _requantize(operands: Operands, x: Tensor, y: Tensor) -> Value:
    same_scale = x.dtype.itemsize == y.dtype.itemsize == 1 and x.type.scale == y.type.scale
    offset = y.type.zero_point - x.type.zero_point
    if same_scale and offset == np.iinfo(y.dtype).min - np.iinfo(x.dtype).min:
        value = operands.value(x)
        return Instruction(MapOpcode.FLIP_SIGN_BITS, [value], 1) if offset else value
    with np.errstate(all="ignore"):
        table = store(real(every_value(x.type)), y.type)
    return look_up(operands, x, y.with_value(table))


@instructions_of(Convert)
def _convert(operands: Operands, node: Node[Convert]) -> Value:
    (x,), y = node.inputs, node.output
    if x.element is Element.FLOAT16:
        return Instruction(MapOpcode.WIDEN_F16, [operands.value(x)], 4)
    if y.element is Element.FLOAT16:
        return Instruction(MapOpcode.NARROW_F16, [operands.value(x)], 2)
    if x.element is Element.FLOAT32:
        fields = _quantization(y, y.type.scale, y.type.zero_point)
        return Instruction(MapOpcode.QUANTIZE, [operands.value(x)], y.dtype.itemsize, fields)
    if y.element is not Element.FLOAT32:
        return _requantize(operands, x, y)
    if x.type.per_axis is None:
        return _dequantize(operands, x, x.type.scale, x.type.zero_point)
    factors = [_dequantize(operands, x), operands.value(Tensor.of(scales(x.type)))]
    return float_binary(Binary(BinaryFunction.MUL), factors)


@instructions_of(Cast)
def _cast(operands: Operands, node: Node[Cast]) -> Value:
    (x,), y = node.inputs, node.output
    if x.type.is_quantized and y.element is Element.FLOAT32:
        return _dequantize(operands, x)  # Such as pixels, which are worth a vector loop.
    source, target = (ElementType[tensor.dtype.name.upper()] for tensor in (x, y))
    fields = params("nk_cast_params", source=source, target=target)
    return Instruction(MapOpcode.CAST, [operands.value(x)], y.dtype.itemsize, fields, SCALAR)

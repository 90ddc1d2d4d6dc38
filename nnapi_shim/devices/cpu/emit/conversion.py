"""The instructions that change an element's type."""

from nnapi_shim._enums import BinaryFunction, ElementType, MapOpcode
from nnapi_shim.devices.cpu.emit.elementwise import float_binary
from nnapi_shim.devices.cpu.emit.program import instructions_of
from nnapi_shim.devices.cpu.emit.selection import SCALAR, Instruction, Operands
from nnapi_shim.graph import Element, Node, Tensor
from nnapi_shim.numerics.quantization import scales
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.elementwise import Binary, Cast
from nnapi_shim.primitives.storage import Convert


def _quantization(x: Tensor, scale: float, zero_point: int) -> bytes:
    is_signed = x.dtype.kind == "i"
    return params("nk_quantization_params", scale=scale, zero_point=zero_point, is_signed=is_signed)


def _dequantize(
    operands: Operands, x: Tensor, scale: float = 1.0, zero_point: int = 0
) -> Instruction:
    fields = _quantization(x, scale, zero_point)
    return Instruction(MapOpcode.DEQUANTIZE, [operands.value(x)], 4, fields)


@instructions_of(Convert)
def _convert(operands: Operands, node: Node[Convert]) -> Instruction:
    (x,), y = node.inputs, node.output
    if x.element is Element.FLOAT16:
        return Instruction(MapOpcode.WIDEN_F16, [operands.value(x)], 4)
    if y.element is Element.FLOAT16:
        return Instruction(MapOpcode.NARROW_F16, [operands.value(x)], 2)
    if x.element is Element.FLOAT32:
        fields = _quantization(y, y.type.scale, y.type.zero_point)
        return Instruction(MapOpcode.QUANTIZE, [operands.value(x)], y.dtype.itemsize, fields)
    if y.element is not Element.FLOAT32:
        return Instruction(MapOpcode.FLIP_SIGN_BITS, [operands.value(x)], 1)
    if x.type.per_axis is None:
        return _dequantize(operands, x, x.type.scale, x.type.zero_point)
    factors = [_dequantize(operands, x), operands.value(Tensor.of(scales(x.type)))]
    return float_binary(Binary(BinaryFunction.MUL), factors)


@instructions_of(Cast)
def _cast(operands: Operands, node: Node[Cast]) -> Instruction:
    (x,), y = node.inputs, node.output
    if x.type.is_quantized and y.element is Element.FLOAT32:
        return _dequantize(operands, x)  # Such as pixels, which are worth a vector loop.
    source, target = (ElementType[tensor.dtype.name.upper()] for tensor in (x, y))
    fields = params("nk_cast_params", source=source, target=target)
    return Instruction(MapOpcode.CAST, [operands.value(x)], y.dtype.itemsize, fields, SCALAR)

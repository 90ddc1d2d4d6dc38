"""The instructions for arithmetic, tables and selection."""

import math
from typing import Any

import numpy as np

from nnapi_shim._enums import BinaryFunction, MapOpcode, UnaryFunction
from nnapi_shim.devices.cpu.emit.program import instructions_of
from nnapi_shim.devices.cpu.emit.selection import (
    LIBRARY,
    POLYNOMIAL,
    SCALAR,
    STREAMING,
    Instruction,
    Operands,
    Value,
)
from nnapi_shim.graph import Element, Node, Tensor, TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import stored_bounds
from nnapi_shim.numerics.scales import unit_scales
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.elementwise import (
    COMPARISONS,
    QUANTIZED_FUNCTIONS,
    Binary,
    Clip,
    Lut,
    Select,
    Unary,
    every_value,
)
from nnapi_shim.primitives.fixed_point import Int16Binary

_ARITHMETIC = frozenset((BinaryFunction.ADD, BinaryFunction.SUB, BinaryFunction.MUL))
_CHEAP_FUNCTIONS = frozenset((UnaryFunction.ABS, UnaryFunction.NEG, UnaryFunction.HARD_SWISH))
_LIBRARY_FUNCTIONS = frozenset(BinaryFunction) - QUANTIZED_FUNCTIONS - COMPARISONS
_MIN_LINEAR_SIZE, _LINEAR_TRIALS = 1024, 4  # A smaller tensor does not repay the search.


def _quantized_fields(op: Binary, a: TensorType, b: TensorType, y: TensorType) -> dict[str, Any]:
    low, high = stored_bounds(op.clamp, y)
    return {
        "low": low - y.zero_point,
        "high": high - y.zero_point,
        "scales": unit_scales(op.function, a.scale, b.scale, y.scale),
        "zero_points": [a.zero_point, b.zero_point],
        "output_zero_point": y.zero_point,
    }


def float_binary(op: Binary, inputs: list[Value]) -> Instruction:
    fields = params("nk_binary_params", function=op.function, **op.clamp._asdict())
    size = 1 if op.function in COMPARISONS else 4
    cycles = LIBRARY if op.function in _LIBRARY_FUNCTIONS else STREAMING
    arithmetic = op.function if op.function in _ARITHMETIC and op.clamp == Clamp() else None
    return Instruction(MapOpcode.BINARY_F32, inputs, size, fields, cycles, arithmetic)


def _apply(operands: Operands, op: Binary, a: Tensor, b: Tensor, y: Tensor) -> Instruction:
    inputs = [operands.value(a), operands.value(b)]
    if a.type.is_float:
        return float_binary(op, inputs)
    if a.type.is_quantized:
        units = _quantized_fields(op, a.type, b.type, y.type)
        fields = params("nk_binary_params", function=op.function, **units)
        return Instruction(MapOpcode.BINARY_I8, inputs, 1, fields, 2 * STREAMING)
    limits = np.iinfo(np.int64)
    low, high = int(max(op.clamp.low, limits.min)), int(min(op.clamp.high, limits.max))
    fields = params("nk_integer_binary_params", function=op.function, low=low, high=high)
    return Instruction(MapOpcode.BINARY_INTEGER, inputs, y.dtype.itemsize, fields, SCALAR)


@instructions_of(Binary)
def _binary(operands: Operands, node: Node[Binary]) -> Instruction:
    a, b = node.inputs
    return _apply(operands, node.op, a, b, node.output)


@instructions_of(Clip)
def _clip(operands: Operands, node: Node[Clip]) -> Instruction:
    (x,) = node.inputs
    return _apply(operands, Binary(BinaryFunction.MAXIMUM, node.op.clamp), x, x, node.output)


@instructions_of(Int16Binary)
def _int16_binary(operands: Operands, node: Node[Int16Binary]) -> Instruction:
    op, (low, high) = node.op, stored_bounds(node.op.clamp, node.output.type)
    roundings = {"result": op.result, "operands": op.operands}
    fields = params("nk_int16_binary_params", function=op.function, low=low, high=high, **roundings)
    inputs = list(map(operands.value, node.inputs))
    return Instruction(MapOpcode.BINARY_I16, inputs, 2, fields, POLYNOMIAL)


@instructions_of(Unary)
def _unary(operands: Operands, node: Node[Unary]) -> Instruction:
    fields = params("nk_unary_params", function=node.op.function, alpha=node.op.alpha)
    cycles = STREAMING if node.op.function in _CHEAP_FUNCTIONS else POLYNOMIAL
    return Instruction(MapOpcode.UNARY, [operands.value(node.inputs[0])], 4, fields, cycles)


def _linear_form(x: TensorType, table: Tensor) -> tuple[Any, ...]:
    """The fields of an `nk_linear_table` that gives every entry, or none."""
    y = table.type
    if not (x.element is y.element is Element.INT8 and x.scale and y.scale and table.is_constant):
        return ()
    # TFLite rounds a product with the ratio's fraction, and then a shift to the right. A second
    # multiplier just above a power of two rounds halves away from zero, as that shift does.
    ratio = x.scale / y.scale
    shift = min(max(-math.frexp(ratio)[1], 0), 15)
    second = min((1 << 15 >> shift) + 1, 2**15 - 1)
    factors = np.arange(1, 128)
    exact = ratio * 2 ** (15 + shift) / factors
    errors = np.where(exact < 2**15 - 1, abs(exact - exact.round()) * factors, np.inf)
    units = every_value(x).array.astype(np.int64) - x.zero_point
    for best in np.argsort(errors, kind="stable")[:_LINEAR_TRIALS]:
        factor, first = int(factors[best]), round(min(exact[best], 2**15 - 1))
        results = ((units * factor * first + 2**14 >> 15) * second + 2**14 >> 15) + y.zero_point
        if np.array_equal(results.clip(-128, 127), table.array):
            return factor, x.zero_point, y.zero_point, (first, second)
    return ()


@instructions_of(Lut)
def _lut(operands: Operands, node: Node[Lut]) -> Instruction:
    (x, table), min_input = node.inputs, node.op.min_input
    linear = _linear_form(x.type, table) if x.size >= _MIN_LINEAR_SIZE else ()
    fields = params(
        "nk_lut_params", has_min=min_input is not None, min=min_input or 0, linear=linear
    )
    inputs, cycles = [operands.value(x), operands.table(table)], 2 * STREAMING * x.dtype.itemsize
    return Instruction(MapOpcode.LUT, inputs, table.dtype.itemsize, fields, cycles)


@instructions_of(Select)
def _select(operands: Operands, node: Node[Select]) -> Instruction:
    inputs, size = list(map(operands.value, node.inputs)), node.output.dtype.itemsize
    return Instruction(MapOpcode.SELECT, inputs, size, cycles=POLYNOMIAL)

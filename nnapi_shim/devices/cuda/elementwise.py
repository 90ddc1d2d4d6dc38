"""The expressions for arithmetic and changes of type. They round as shim-cpu's kernels do."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from nnapi_shim._enums import BinaryFunction, Status
from nnapi_shim.devices.cuda.fusion import expression_of
from nnapi_shim.devices.cuda.maps import MAX_INPUTS
from nnapi_shim.devices.cuda.routine import Routine, Run, Values, value_type
from nnapi_shim.devices.cuda.source import literal
from nnapi_shim.graph import Node, Tensor, TensorType
from nnapi_shim.numerics import quantization
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.scales import unit_scales
from nnapi_shim.primitives.elementwise import (
    COMPARISONS,
    Binary,
    Cast,
    Clip,
    Lut,
    Select,
    Unary,
)
from nnapi_shim.primitives.storage import Convert

_BY_ZERO = ("== 0", Status.DIVISION_BY_ZERO)
# The second operands that a function of integers refuses.
_FAULTS = {
    BinaryFunction.DIV: _BY_ZERO,
    BinaryFunction.FLOOR_DIV: _BY_ZERO,
    BinaryFunction.FLOOR_MOD: _BY_ZERO,
    BinaryFunction.POW: ("< 0", Status.VALUE_OUT_OF_DOMAIN),
}


def _each(code: Routine, node: Node[Any], run: Run, compute: Callable[..., str]) -> Values:
    return list(map(compute, *(code.broadcast(x, node.output.shape, run) for x in node.inputs)))


def _units(x: Tensor, value: str) -> str:
    return f"(float)({value} - {literal(x.type.zero_point)})"


def _number(x: Tensor, value: str) -> str:
    """Any byte but 0 is a true boolean."""
    return f"({value} != 0)" if x.dtype == bool else value


def _clamped(value: str, clamp: Clamp, like: Tensor) -> str:
    """A stored value within bounds."""
    if clamp == Clamp():
        return value
    if like.type.is_float:
        return f"clamp_float({value}, {literal(list(map(float, clamp)))})"
    if like.type.is_quantized:
        low, high = quantization.stored_bounds(clamp, like.type)
    else:
        low, high = int(max(clamp.low, -(2**63))), int(min(clamp.high, 2**63 - 1))
    return f"clamp_integer(({value_type(like)})({value}), {literal(low)}, {literal(high)})"


def _quantized_binary(node: Node[Binary], *values: str) -> str:
    function, y = node.op.function, node.output.type
    first, second = (x.type.scale for x in node.inputs)
    operands = zip(node.inputs, values, unit_scales(function, first, second, y.scale), strict=True)
    a, b = (f"{_units(x, value)} * {literal(scale)}" for x, value, scale in operands)
    units = f"float_{function.name.lower()}({a}, {b})"
    if function == BinaryFunction.DIV:
        units = f"zero_for_nan({units})"
    low, high = (
        literal(float(q - y.zero_point)) for q in quantization.stored_bounds(node.op.clamp, y)
    )
    return f"(int)rintf(clamp_float({units}, {low}, {high})) + {literal(y.zero_point)}"


@expression_of(Binary)
def _binary(code: Routine, node: Node[Binary], run: Run) -> Values:
    function, x = node.op.function, node.inputs[0]

    def compute(a: str, b: str) -> str:
        if x.type.is_quantized:
            return _quantized_binary(node, a, b)
        if node.op.may_fail(node):
            test, status = _FAULTS[function]
            code.fail_if(f"{b} {test}", status)
        kind = "float" if x.type.is_float else "integer"
        result = f"{kind}_{function.name.lower()}({_number(x, a)}, {_number(x, b)})"
        return result if function in COMPARISONS else _clamped(result, node.op.clamp, node.output)

    return _each(code, node, run, compute)


@expression_of(Unary)
def _unary(code: Routine, node: Node[Unary], run: Run) -> Values:
    name, alpha = node.op.function.name.lower(), literal(float(node.op.alpha))
    return _each(code, node, run, lambda x: f"float_{name}({x}{f', {alpha}' * (name == 'elu')})")


@expression_of(Clip)
def _clip(code: Routine, node: Node[Clip], run: Run) -> Values:
    return _each(code, node, run, lambda x: _clamped(x, node.op.clamp, node.output))


@expression_of(Select)
def _select(code: Routine, node: Node[Select], run: Run) -> Values:
    return _each(code, node, run, "{} ? {} : {}".format)


@expression_of(Lut)
def _lookup(code: Routine, node: Node[Lut], run: Run) -> Values:
    x, table = node.inputs
    if node.op.min_input is not None:
        for value in code.values(x, run):
            code.fail_if(f"{value} < {literal(node.op.min_input)}", Status.VALUE_OUT_OF_DOMAIN)
    return [code.value(table, f"(uint{8 * x.dtype.itemsize}_t){q}") for q in code.values(x, run)]


@expression_of(Cast)
def _cast(code: Routine, node: Node[Cast], run: Run) -> Values:
    (x,), y = node.inputs, node.output

    def compute(value: str) -> str:
        if y.dtype == bool or x.dtype == bool:
            return f"{value} != 0"
        if x.type.is_float and not y.type.is_float:
            limits = np.iinfo(y.dtype)
            return f"truncate_within({value}, {literal(limits.min)}, {literal(limits.max)})"
        return value

    return _each(code, node, run, compute)


# An expression may be written several times in one launch, and must name one constant each time.
@lru_cache(MAX_INPUTS)
def _scales(of: TensorType) -> Tensor:
    return Tensor.of(quantization.scales(of))


@expression_of(Convert)
def _convert(code: Routine, node: Node[Convert], run: Run) -> Values:
    (x,), y = node.inputs, node.output
    values = code.values(x, run)
    if x.type.is_quantized and y.type.is_quantized:
        return [f"{q} + {literal(y.type.zero_point - x.type.zero_point)}" for q in values]
    if x.type.is_quantized:
        scales = code.broadcast(_scales(x.type), x.shape, run)
        return [f"{_units(x, q)} * {scale}" for q, scale in zip(values, scales, strict=True)]
    if y.type.is_quantized:
        limits, zero = np.iinfo(y.dtype), y.type.zero_point
        grid = literal([y.type.scale, float(limits.min - zero), float(limits.max - zero)])
        return [f"nearest_unit({value}, {grid}) + {literal(zero)}" for value in values]
    return [f"half_to_float(float_to_half({v}))" if y.dtype == np.float16 else v for v in values]

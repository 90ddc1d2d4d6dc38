"""Arithmetic, logic, functions of one tensor and changes of type."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from nnapi_shim._enums import BinaryFunction, OperationCode, UnaryFunction
from nnapi_shim.compiler.lowering import fixed_point
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.compiler.lowering.compose import binary, cast, clip, select, unary
from nnapi_shim.graph import Element, Tensor, TensorType
from nnapi_shim.numerics.clamp import ACTIVATION_CLAMPS, Clamp
from nnapi_shim.numerics.quantized_functions import comparison_keys
from nnapi_shim.ops import Call, evaluate
from nnapi_shim.ops.defs.conversion import in_units, saturates
from nnapi_shim.ops.defs.unary import CLAMPS, fails_below_zero
from nnapi_shim.ops.schema.operand_types import undeclared
from nnapi_shim.primitives.elementwise import COMPARISONS, QUANTIZED_FUNCTIONS, Lut, every_value

_FLOAT = TensorType(Element.FLOAT32)
_ZERO = Tensor.of(np.zeros((), np.float32))
_FIRST_OF_TWO = Tensor.of(np.array([True, False]))
# The operations that are named after a primitive's function.
_UNARY = {OperationCode[f.name]: f for f in UnaryFunction if f.name in OperationCode.__members__}
_NAMED = {OperationCode[f.name]: f for f in BinaryFunction if f.name in OperationCode.__members__}
_COMPARISONS = {code: function for code, function in _NAMED.items() if function in COMPARISONS}
_ARITHMETIC = {code: function for code, function in _NAMED.items() if code not in _COMPARISONS} | {
    OperationCode.LOGICAL_AND: BinaryFunction.MINIMUM,
    OperationCode.LOGICAL_OR: BinaryFunction.MAXIMUM,
}
_MIRRORED = {
    OperationCode.GREATER: BinaryFunction.LESS,
    OperationCode.GREATER_EQUAL: BinaryFunction.LESS_EQUAL,
}


def _uniform_value(x: Tensor) -> float | None:
    return x.array.item() if x.is_constant and x.size == 1 else None


def _power(b: Builder, x: Tensor, exponent: float) -> Tensor:
    """Squares and cubes are products, which cost a twentieth of a general power."""
    if exponent in (2, 3):
        return reduce(partial(binary, b, BinaryFunction.MUL), [x] * int(exponent))
    return binary(b, BinaryFunction.POW, x, exponent)


@lowers(*_ARITHMETIC)
def _arithmetic(b: Builder, call: Call) -> Tensor:
    function, x, y = _ARITHMETIC[call.node.op.code], call.a, call.b
    clamp = Clamp() if call.operand("activation") is None else ACTIVATION_CLAMPS[call.activation]
    if x.element is Element.INT8 and function in QUANTIZED_FUNCTIONS:
        return binary(b, function, x, y, clamp, call.output.type)
    if function in fixed_point.FUNCTIONS and fixed_point.applies(x, y, call.output):
        return fixed_point.arithmetic(b, function, x, y, clamp, call.output.type)
    if (
        function == BinaryFunction.DIV
        and x.element in (Element.INT32, Element.INT64)
        and not call.truncates
    ):
        function = BinaryFunction.FLOOR_DIV_OR_ZERO
    if function == BinaryFunction.POW and (exponent := _uniform_value(y)) is not None:
        return _power(b, x, exponent)
    return binary(b, function, b.real(x), b.real(y), clamp)


@lowers(OperationCode.ADD_N)
def _sum(b: Builder, call: Call) -> Tensor:
    terms: list[Tensor] = call.terms
    return reduce(partial(binary, b, BinaryFunction.ADD), terms)


def _look_up(
    b: Builder, x: Tensor, function: Callable[[Tensor], Tensor], min_input: int | None = None
) -> Tensor:
    """Applies a function of constants to a quantised tensor, through a table of all its results."""
    inputs = every_value(x.type)
    if min_input is not None:
        inputs = inputs.with_value(np.maximum(inputs.array, inputs.dtype.type(min_input)))
    with np.errstate(all="ignore"):
        table = function(inputs)
    to = table.type.with_shape(x.shape)
    if min_input is None and table.array.tobytes() == inputs.array.tobytes():
        return b.retype(x, to)
    return b.add(Lut(min_input), [x, table])


def _tabulate(b: Builder, call: Call) -> Tensor:
    """A function of one quantised tensor, as its reference computes it."""
    node = b.source_node

    def reference(inputs: Tensor) -> Tensor:
        operands = (b.convert(inputs, undeclared(node.inputs[0].type)), *node.inputs[1:])
        outputs = (node.output.with_shape(inputs.shape),)
        (results,) = evaluate(replace(node, inputs=operands, outputs=outputs))
        return b.convert(results, call.output.type)

    min_input = call.input.type.zero_point if fails_below_zero(b.source) else None
    return _look_up(b, call.input, reference, min_input)


@lowers(*_COMPARISONS, *_MIRRORED)
def _comparison(b: Builder, call: Call) -> Tensor:
    def comparable(x: Tensor) -> Tensor:
        if x.type.is_quantized and call.in_256ths:
            return _look_up(b, x, lambda inputs: Tensor.of(comparison_keys(inputs)))
        return b.real(x)

    code, x, y = call.node.op.code, comparable(call.a), comparable(call.b)
    if code in _MIRRORED:
        return binary(b, _MIRRORED[code], y, x)
    return binary(b, _COMPARISONS[code], x, y)


@lowers(OperationCode.LOGICAL_NOT)
def _not(b: Builder, call: Call) -> Tensor:
    return binary(b, BinaryFunction.EQUAL, call.input, False)


@lowers(OperationCode.SELECT)
def _select(b: Builder, call: Call) -> Tensor:
    to = call.output.type
    return select(b, call.condition, b.convert(call.a, to), b.convert(call.b, to))


def _integer_function(b: Builder, function: UnaryFunction, x: Tensor) -> Tensor:
    if function == UnaryFunction.SIGN:
        return clip(b, x, Clamp(-1, 1))
    negated = binary(b, BinaryFunction.MUL, x, -1)
    return (
        negated if function == UnaryFunction.NEG else binary(b, BinaryFunction.MAXIMUM, x, negated)
    )


def _elu_with_negative_alpha(b: Builder, x: Tensor, alpha: float) -> Tensor:
    """`r + alpha * (exp(r) - 1)`, where r is RELU's result."""
    rectified = clip(b, x, CLAMPS[OperationCode.RELU])
    growth = binary(b, BinaryFunction.SUB, unary(b, UnaryFunction.EXP, rectified), 1)
    return binary(b, BinaryFunction.ADD, rectified, binary(b, BinaryFunction.MUL, growth, alpha))


@lowers(*_UNARY)
def _function(b: Builder, call: Call) -> Tensor:
    function, x = _UNARY[call.node.op.code], call.input
    if x.type.is_quantized:
        return _tabulate(b, call)
    if not x.type.is_float:
        return _integer_function(b, function, x)
    if function == UnaryFunction.GELU and call.approximate:
        function = UnaryFunction.GELU_TANH
    if function == UnaryFunction.ELU and call.alpha < 0:
        return _elu_with_negative_alpha(b, x, call.alpha)
    return unary(b, function, x, call.alpha if function == UnaryFunction.ELU else 1.0)


@lowers(*CLAMPS)
def _relu(b: Builder, call: Call) -> Tensor:
    x = call.input
    if x.type.is_float or (x.element is Element.INT8 and x.type == call.output.type):
        return clip(b, x, CLAMPS[call.node.op.code])
    return _tabulate(b, call)


@lowers(OperationCode.LEAKY_RELU)
def _leaky_relu(b: Builder, call: Call) -> Tensor:
    if call.input.type.is_quantized:
        return _tabulate(b, call)
    return binary(b, BinaryFunction.PRELU, call.input, call.alpha)


@lowers(OperationCode.SQUARE)
def _square(b: Builder, call: Call) -> Tensor:
    return _power(b, call.input, 2)


def _complex_part(b: Builder, x: Tensor, index: int) -> Tensor:
    pairs = b.retype(x, _FLOAT.with_shape((2 * x.size,)))
    return b.slice(pairs, [range(index, pairs.size, 2)])


@lowers(OperationCode.REAL, OperationCode.IMAG)
def _part(b: Builder, call: Call) -> Tensor:
    return _complex_part(b, call.input, int(call.node.op.code == OperationCode.IMAG))


@lowers(OperationCode.COMPLEX_ABS)
def _magnitude(b: Builder, call: Call) -> Tensor:
    real, imaginary = (_complex_part(b, call.input, index) for index in (0, 1))
    return binary(b, BinaryFunction.HYPOT, real, imaginary)


@lowers(OperationCode.QUANTIZE, OperationCode.DEQUANTIZE)
def _convert(b: Builder, call: Call) -> Tensor:
    if call.input.type.is_quantized and not call.output.type.is_float:
        return _tabulate(b, call)
    x, to = call.input, call.output.type
    if to.is_quantized and call.ties_to_even:
        units = unary(b, UnaryFunction.ROUND, binary(b, BinaryFunction.DIV, x, to.scale))
        return b.retype(b.convert(units, in_units(to)), to)
    return b.convert(x, to)


@lowers(OperationCode.CAST)
def _cast(b: Builder, call: Call) -> Tensor:
    # Stored values are what counts, so uint8 may not stand in as int8 here.
    x, to, source = call.input, call.output.type, b.source
    if source.input.element is source.output.element:
        return b.retype(x, to)
    if source.input.element is Element.UINT8:
        x = b.convert(x, undeclared(source.input.type))
    elif x.element is Element.COMPLEX64:
        x = _complex_part(b, x, 0)
    if source.output.element is Element.UINT8:
        to = undeclared(source.output.type)
        x = clip(b, x, Clamp(0, 255)) if saturates(source) else x
    if source.output.element is Element.FLOAT16:  # It must round, even if a later cast widens.
        return b.convert(cast(b, x, to), undeclared(source.output.type))
    if to.element is not Element.COMPLEX64:
        return cast(b, x, to)
    column = b.reshape(cast(b, x, _FLOAT), (x.size, 1))
    return b.retype(select(b, _FIRST_OF_TWO, column, _ZERO), to)

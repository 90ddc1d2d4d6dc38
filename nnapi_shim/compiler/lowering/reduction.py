"""Reductions, softmax and normalisation."""

from dataclasses import replace

import numpy as np

from nnapi_shim._enums import BinaryFunction, OperationCode, ReduceFunction, UnaryFunction
from nnapi_shim.compiler.lowering import fixed_point
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.compiler.lowering.compose import around_axes, binary, cast, clip, reduce, unary
from nnapi_shim.graph import Array, Element, Tensor, TensorType
from nnapi_shim.numerics import quantized_softmax
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.ops import Call, evaluate
from nnapi_shim.ops.defs.normalization import min_norm
from nnapi_shim.ops.defs.reduction import reduced_axes, single_axis
from nnapi_shim.ops.defs.windows import spatial_axes
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.reduction import (
    ArgReduce,
    CumulativeSum,
    Int16Softmax,
    Softmax,
    WindowSum,
)

_FUNCTIONS = {
    OperationCode.MEAN: ReduceFunction.MEAN,
    OperationCode.REDUCE_SUM: ReduceFunction.SUM,
    OperationCode.REDUCE_PROD: ReduceFunction.PROD,
    OperationCode.REDUCE_MAX: ReduceFunction.MAX,
    OperationCode.REDUCE_MIN: ReduceFunction.MIN,
    OperationCode.REDUCE_ANY: ReduceFunction.MAX,
    OperationCode.REDUCE_ALL: ReduceFunction.MIN,
}


@lowers(*_FUNCTIONS)
def _reduce(b: Builder, call: Call) -> Tensor:
    function, x = _FUNCTIONS[call.node.op.code], call.input
    if not x.size:  # There is nothing to read, so the result is a constant.
        node, source = b.source_node, b.source.input
        nothing = source.with_value(np.zeros(source.shape, source.dtype))
        return evaluate(replace(node, inputs=(nothing, *node.inputs[1:])))[0]
    if x.element is Element.INT8:
        return reduce(b, function, x, reduced_axes(call), call.output.type)
    if fixed_point.applies(x, call.output) and (
        total := fixed_point.total(b, function, x, reduced_axes(call), call.output.type)
    ):
        return total
    return reduce(b, function, b.real(x), reduced_axes(call))


@lowers(OperationCode.ARGMAX, OperationCode.ARGMIN)
def _index(b: Builder, call: Call) -> Tensor:
    x = call.input
    if x.element is Element.BOOL or x.dtype.itemsize == 2:
        x = cast(b, x, TensorType(Element.INT32))
    x = around_axes(b, x, [single_axis(call)])
    op = ArgReduce(
        call.node.op.code == OperationCode.ARGMAX, leading_nan_wins=not call.skips_leading_nan
    )
    return cast(b, b.add(op, [x]), call.output.type)


@lowers(OperationCode.CUMSUM)
def _cumulative_sum(b: Builder, call: Call) -> Tensor:
    x = around_axes(b, call.input, [single_axis(call)])
    return b.add(CumulativeSum(call.exclusive, call.reverse), [x])


def _along(b: Builder, op: Primitive, x: Tensor, axis: int, *tables: Array) -> Tensor:
    """Applies a primitive that works on rows along any axis."""
    swapped = b.transpose(around_axes(b, x, [axis]), (0, 2, 1))
    rows = b.reshape(swapped, (x.size // x.shape[axis], x.shape[axis]))
    result = b.reshape(b.add(op, [rows, *(x.with_value(table) for table in tables)]), swapped.shape)
    return b.reshape(b.transpose(result, (0, 2, 1)), x.shape)


@lowers(OperationCode.SOFTMAX, OperationCode.LOG_SOFTMAX)
def _softmax(b: Builder, call: Call) -> Tensor:
    x = call.input
    if x.element is Element.INT16:
        tables = quantized_softmax.powers(x.type.scale, call.beta), quantized_softmax.reciprocals()
        return b.retype(_along(b, Int16Softmax(), x, single_axis(call), *tables), call.output.type)
    x = b.real(x)
    if call.beta < 0:
        x = unary(b, UnaryFunction.NEG, x)
    op = Softmax(abs(call.beta), log=call.node.op.code == OperationCode.LOG_SOFTMAX)
    return _along(b, op, x, single_axis(call))


@lowers(OperationCode.L2_NORMALIZATION)
def _l2_normalization(b: Builder, call: Call) -> Tensor:
    x = b.real(call.input)
    sums = reduce(b, ReduceFunction.SUM, binary(b, BinaryFunction.MUL, x, x), [single_axis(call)])
    norm = clip(b, unary(b, UnaryFunction.SQRT, sums), Clamp(low=min_norm(call)))
    return binary(b, BinaryFunction.DIV, x, norm)


@lowers(OperationCode.LOCAL_RESPONSE_NORMALIZATION)
def _local_response_normalization(b: Builder, call: Call) -> Tensor:
    x = call.input
    sums = _along(b, WindowSum(call.radius), binary(b, BinaryFunction.MUL, x, x), single_axis(call))
    base = binary(b, BinaryFunction.ADD, binary(b, BinaryFunction.MUL, sums, call.alpha), call.bias)
    return binary(b, BinaryFunction.MUL, x, binary(b, BinaryFunction.POW, base, -call.beta))


@lowers(OperationCode.INSTANCE_NORMALIZATION)
def _instance_normalization(b: Builder, call: Call) -> Tensor:
    x, axes = call.input, spatial_axes(call)
    deviations = binary(b, BinaryFunction.SUB, x, reduce(b, ReduceFunction.MEAN, x, axes))
    squares = binary(b, BinaryFunction.MUL, deviations, deviations)
    variance = binary(
        b, BinaryFunction.ADD, reduce(b, ReduceFunction.MEAN, squares, axes), call.epsilon
    )
    gain = binary(b, BinaryFunction.MUL, unary(b, UnaryFunction.RSQRT, variance), call.gamma)
    return binary(b, BinaryFunction.ADD, binary(b, BinaryFunction.MUL, deviations, gain), call.beta)

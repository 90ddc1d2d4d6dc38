"""Reductions and softmax as steps."""

from typing import Any

from nnapi_shim._enums import ReduceFunction
from nnapi_shim.devices.cpu.emit.selection import POLYNOMIAL, SCALAR, STREAMING
from nnapi_shim.devices.cpu.emitter import Emitter, emits, suffix
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.graph import Element, Node, TensorType
from nnapi_shim.numerics.scales import capped_ratio
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.reduction import (
    ArgReduce,
    CumulativeSum,
    Int16Softmax,
    Norm,
    Reduce,
    Softmax,
    WindowSum,
)


def _along_axis(
    emit: Emitter, node: Node[Any], name: str, cycles: float, **fields: Any
) -> Tileable:
    (x,) = node.inputs
    rows, length, channels = x.shape
    packed = params(f"nk_{name}_params", axis={"length": length, "channels": channels}, **fields)
    return emit.call(
        f"{name}_{suffix(x)}", packed, [x, node.output], rows, channels, length * cycles
    ).clipped(emit.share(node.output))


def _on_rows(emit: Emitter, node: Node[Any], name: str, cycles: float, **fields: Any) -> Tileable:
    x = node.inputs[0]
    rows, length = node.output.shape
    packed = params(f"nk_{name}_params", length=length, **fields)
    return emit.call(
        f"{name}_{suffix(x)}", packed, [*node.inputs, node.output], rows, 1, length * cycles
    ).clipped(emit.share(node.output))


def _cycles(x: TensorType) -> float:
    if x.element is Element.BOOL:
        return STREAMING / 4
    return STREAMING if x.is_float or x.is_quantized else SCALAR


@emits(Reduce)
def _reduce(emit: Emitter, node: Node[Reduce]) -> Tileable:
    x, y = node.inputs[0].type, node.output.type
    if x.is_float and node.op.function == ReduceFunction.PROD:
        return _along_axis(emit, node, "product", SCALAR)
    return _along_axis(
        emit,
        node,
        "reduce",
        _cycles(x),
        function=node.op.function,
        multiplier=capped_ratio(x.scale / y.scale) if x.is_quantized else 1.0,
        input_zero_point=x.zero_point,
        output_zero_point=y.zero_point,
    )


@emits(ArgReduce)
def _arg_reduce(emit: Emitter, node: Node[ArgReduce]) -> Tileable:
    return _along_axis(emit, node, "arg_reduce", POLYNOMIAL, **vars(node.op))


@emits(CumulativeSum)
def _cumulative_sum(emit: Emitter, node: Node[CumulativeSum]) -> Tileable:
    op = node.op
    return _along_axis(
        emit, node, "cumulative_sum", SCALAR, exclusive=op.exclusive, reverse=op.reverse
    )


@emits(WindowSum)
def _window_sum(emit: Emitter, node: Node[WindowSum]) -> Tileable:
    radius = node.op.radius
    return _on_rows(emit, node, "window_sum", (2 * radius + 1) * STREAMING, radius=radius)


@emits(Softmax)
def _softmax(emit: Emitter, node: Node[Softmax]) -> Tileable:
    return _on_rows(
        emit, node, "softmax", POLYNOMIAL + 2 * STREAMING, beta=node.op.beta, log=node.op.log
    )


@emits(Norm)
def _layer_norm(emit: Emitter, node: Node[Norm]) -> Tileable:
    op, length = node.op, node.inputs[1].size
    packed = params("nk_layer_norm_params", length=length, epsilon=op.epsilon, centered=op.centered)
    rows, args = node.output.size // length, [*node.inputs, node.output]
    work = emit.call("layer_norm_f32", packed, args, rows, 1, length * 4 * STREAMING)
    return work.clipped(emit.share(node.output))


@emits(Int16Softmax)
def _int16_softmax(emit: Emitter, node: Node[Int16Softmax]) -> Tileable:
    return _on_rows(emit, node, "softmax", 3 * SCALAR)

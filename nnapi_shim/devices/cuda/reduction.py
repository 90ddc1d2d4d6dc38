"""Reductions, running sums, softmax and layer normalisation as launches."""

import math
from typing import Any

from nnapi_shim._enums import ReduceFunction
from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.fusion import fuses
from nnapi_shim.devices.cuda.source import Value
from nnapi_shim.devices.cuda.thread_groups import MAX_COLUMNS, launch_groups
from nnapi_shim.graph import Graph, Node, Shape
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.numerics.scales import capped_ratio
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.indexing import TopK
from nnapi_shim.primitives.reduction import (
    ArgReduce,
    CumulativeSum,
    Int16Softmax,
    Norm,
    Reduce,
    Softmax,
)
from nnapi_shim.primitives.storage import Reshape

_FEW_RESULTS, _LONG_FOR_A_BLOCK, _MAX_PARTS = 256, 2**16, 256


def _in_two_stages(node: Node[Any]) -> list[Node[Any]]:
    if not isinstance(node.op, Reduce) or not node.output.type.is_float:
        return [node]
    if node.op.function == ReduceFunction.PROD:  # Its parts need not fit in a float.
        return [node]
    (x,), y = node.inputs, node.output
    outer, length, inner = x.shape
    if outer * inner > _FEW_RESULTS or length * min(inner, MAX_COLUMNS) < _LONG_FOR_A_BLOCK:
        return [node]
    parts = max(n for n in range(1, _MAX_PARTS + 1) if length % n == 0)
    if parts == 1:
        return [node]
    pieces = x.with_shape((outer * parts, length // parts, inner))
    partial, joined = y.with_shape((outer * parts, inner)), y.with_shape((outer, parts, inner))
    stages = [(Reshape(), x, pieces), (node.op, pieces, partial), (Reshape(), partial, joined)]
    return [Node(op, (a,), (b,), node.origin) for op, a, b in [*stages, (node.op, joined, y)]]


def split_long_reductions(graph: Graph[Primitive]) -> Graph[Primitive]:
    """A thread group is at most one block, so a few long lines would leave most of the GPU idle."""
    return replace_nodes(graph, _in_two_stages)


def _along_axis(
    emit: Emitter, node: Node[Any], access: Access, kernel: str, shape: Shape, **defines: Value
) -> None:
    """Runs a group for each line of the first input, taken as [outer, length, inner]."""
    outer, length, inner = shape
    access.reader("x", node.inputs[0])
    access.writer("y", node.output)
    defines |= {"IS_FLOAT": node.inputs[0].type.is_float, **access.defines}
    launch_groups(emit, kernel, defines, access.arguments, outer * inner, length, inner)


@fuses(Reduce, reads=[0])
def _reduce(emit: Emitter, node: Node[Reduce], access: Access) -> None:
    x, y = node.inputs[0].type, node.output.type
    _along_axis(
        emit,
        node,
        access,
        "reduce",
        x.shape,
        FUNCTION=node.op.function.name,
        FLOAT_TOTAL="double" if node.op.function == ReduceFunction.PROD else "float",
        IS_BOOLEAN=x.dtype == bool,
        IS_QUANTIZED=x.is_quantized,
        MULTIPLIER=capped_ratio(x.scale / y.scale) if x.is_quantized else 1.0,
        INPUT_ZERO_POINT=x.zero_point,
        OUTPUT_ZERO_POINT=y.zero_point,
    )


@fuses(ArgReduce, reads=[0])
def _arg_reduce(emit: Emitter, node: Node[ArgReduce], access: Access) -> None:
    defines = {"LARGEST": node.op.largest, "LEADING_NAN_WINS": node.op.leading_nan_wins}
    _along_axis(emit, node, access, "rank", node.inputs[0].shape, KEPT=1, **defines)


@fuses(TopK, reads=[0])
def _top_k(emit: Emitter, node: Node[TopK], access: Access) -> None:
    shape, kept = (*node.inputs[0].shape, 1), node.output.shape[1]
    _along_axis(emit, node, access, "rank", shape, KEPT=kept, LARGEST=True, LEADING_NAN_WINS=False)


@fuses(CumulativeSum, reads=[0])
def _cumulative_sum(emit: Emitter, node: Node[CumulativeSum], access: Access) -> None:
    op, shape = node.op, node.output.shape
    _along_axis(emit, node, access, "scan", shape, EXCLUSIVE=op.exclusive, REVERSE=op.reverse)


@fuses(Softmax, reads=[0])
def _softmax(emit: Emitter, node: Node[Softmax], access: Access) -> None:
    op, shape = node.op, (*node.output.shape, 1)
    _along_axis(emit, node, access, "softmax", shape, BETA=float(op.beta), LOGARITHM=op.log)


@fuses(Norm, reads=[0, 1, 2])
def _layer_norm(emit: Emitter, node: Node[Norm], access: Access) -> None:
    op, (x, gain, shift) = node.op, node.inputs
    width = math.gcd(gain.size, 4)
    for name, tensor in zip(("x", "gain", "shift"), node.inputs, strict=True):
        access.reader(name, tensor, width)
    access.writer("y", node.output, width)
    defines = {
        "WIDTH": width,
        "EPSILON": op.epsilon,
        "CENTERED": op.centered,
        "HAS_CONSTANT_SCALING": gain.is_constant and shift.is_constant,
        **access.defines,
    }
    rows = x.size // gain.size
    launch_groups(emit, "layer_norm", defines, access.arguments, rows, gain.size // width)


@emits(Int16Softmax)
def _int16_softmax(emit: Emitter, node: Node[Int16Softmax]) -> None:
    launch_groups(emit, "softmax_i16", {}, [*node.inputs, node.output], *node.output.shape)

"""Integer weights that `dense.cu` does not take are widened on the GPU, a product at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nnapi_shim._enums import BinaryFunction
from nnapi_shim.devices.cuda.dense.formats import Format, is_packed
from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.fusion import expression_of
from nnapi_shim.devices.cuda.routine import Routine, Run, Values
from nnapi_shim.devices.cuda.target import Target
from nnapi_shim.devices.cuda.thread_groups import launch_groups
from nnapi_shim.graph import ABSENT, Element, Graph, Node, PerBlock, PerTensor, Tensor, TensorType
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import scales, stored_form
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul, has_weights, is_dynamic_range
from nnapi_shim.primitives.elementwise import Binary
from nnapi_shim.primitives.storage import Reshape


class Widen(Primitive):
    """(a matrix's bytes, its scales) -> the matrix in floats.

    The scales are broadcast, or else there is one for each `block` of a row.
    """

    bits: int
    is_signed: bool
    zero_point: int
    block: int


class ScaleRows(Primitive):
    """(x of M rows) -> (x as float16, float32 [M, 1]: the power of two that each row lacks)."""


def widen_weights(graph: Graph[Primitive], target: Target) -> Graph[Primitive]:
    def widened(node: Node[Any]) -> Iterable[Node[Any]]:
        if not has_weights(node) or not node.output.type.is_float:
            return [node]
        x, weights, bias = node.inputs
        stored = stored_form(weights)
        if not stored.type.is_quantized or stored.element.bits > 8:
            return [node]
        has_blocks = isinstance(stored.type.quantization, PerBlock)
        if is_dynamic_range(node) and not target.relaxed and (not has_blocks or Format.of(stored)):
            return _in_halves(node.reading((x, stored, bias)))
        widening = _widening(stored, Element.FLOAT32, node)
        return [widening, node.reading((x, widening.output, bias))]

    return replace_nodes(graph, widened) if graph.has(MatMul) else graph


def _widening(weights: Tensor, to: Element, reader: Node[Any]) -> Node[Any]:
    type, bits = weights.type, weights.element.bits if is_packed(weights) else 8
    blocks = type.quantization if isinstance(type.quantization, PerBlock) else None
    op = Widen(bits, type.dtype.kind == "i", type.zero_point, blocks.size if blocks else 0)
    inputs = (
        weights.with_type(TensorType.of(np.uint8, (ceil_div(weights.size * bits, 8),))),
        Tensor.of(blocks.scales if blocks else scales(type)),
    )
    return Node(op, inputs, (Tensor(TensorType(to, type.shape)),), reader.origin)


def _in_halves(node: Node[Any]) -> Iterator[Node[Any]]:
    """Dynamic range. Rows and columns get their scales afterwards, so both stay within float16."""
    (x, weights, bias), (_, m, n, k), origin = node.inputs, node.op.sizes(node), node.origin
    halves, by_row = Tensor(TensorType(Element.FLOAT16, (m, k))), x.with_shape((m, 1))
    yield Node(ScaleRows(), (x,), (halves, by_row), origin)
    steps = [(Binary(BinaryFunction.MUL), by_row)]
    if not isinstance(weights.type.quantization, PerBlock):
        steps.insert(0, (Binary(BinaryFunction.MUL), Tensor.of(scales(weights.type).reshape(-1))))
        units = replace(weights.type, quantization=PerTensor(1.0, weights.type.zero_point))
        weights = weights.with_type(units)
    offset = Tensor.of(np.zeros(1, np.float32)) if bias.omitted else bias
    steps.append((Binary(BinaryFunction.ADD, node.op.clamp), offset))

    yield (widening := _widening(weights, Element.FLOAT16, node))
    y = x.with_shape((m, n))
    yield Node(replace(node.op, clamp=Clamp()), (halves, widening.output, ABSENT), (y,), origin)
    for op, operand in steps:
        yield (step := Node(op, (y, operand), (y.with_shape(y.shape),), origin))
        y = step.output
    yield Node(Reshape(), (y,), node.outputs, origin)


@emits(ScaleRows)
def _scale_rows(emit: Emitter, node: Node[ScaleRows]) -> None:
    rows, length = node.outputs[0].shape
    width, tensors = math.gcd(length, 4), [*node.inputs, *node.outputs]
    launch_groups(emit, "scale_rows", {"WIDTH": width}, tensors, rows, length // width)


@expression_of(Widen)
def _widen(code: Routine, node: Node[Widen], run: Run) -> Values:
    op, (packed, factors), shape = node.op, node.inputs, node.output.shape
    per_byte, whole = 8 // op.bits, "int8_t" if op.is_signed else "uint8_t"
    first = code.index(f"{run.first} / {per_byte}u")
    words = code.values(packed, Run(first, max(run.width // per_byte, 1)))

    def units(lane: int) -> str:
        above = f"{8 - op.bits} - ({run.first} + {lane}u) % {per_byte}u * {op.bits}"
        field = f"({whole})({words[lane // per_byte]} << ({above})) >> {8 - op.bits}"
        return f"(float)(({field}) - {op.zero_point})"

    def block_scale(lane: int) -> str:
        lane -= lane % math.gcd(op.block, shape[1], run.width)  # So many share a scale.
        row, column = code.coordinates(code.index(f"{run.first} + {lane}u"), shape)
        return code.value(factors, f"{row} * {factors.shape[1]}u + {column} / {op.block}u")

    lanes = range(run.width)
    each = map(block_scale, lanes) if op.block else code.broadcast(factors, shape, run)
    return [f"{units(lane)} * {scale}" for lane, scale in zip(lanes, each, strict=True)]

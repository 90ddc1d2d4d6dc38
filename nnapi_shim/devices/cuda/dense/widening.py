"""Integer weights that no product takes as they are get widened on the GPU, as they are needed."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nnapi_shim.devices.cuda.dense.formats import is_packed
from nnapi_shim.devices.cuda.fusion import expression_of
from nnapi_shim.devices.cuda.routine import Routine, Run, Values
from nnapi_shim.graph import Element, Graph, Node, PerBlock, Tensor, TensorType
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.numerics.quantization import scales, stored_form
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul, has_weights


class Widen(Primitive):
    """(a matrix's bytes, its scales) -> the float32 matrix.

    The scales are broadcast, or else there is one for each `block` of a row.
    """

    bits: int
    is_signed: bool
    zero_point: int
    block: int


def widen_weights(graph: Graph[Primitive]) -> Graph[Primitive]:
    return replace_nodes(graph, _with_widened_weights) if graph.has(MatMul) else graph


def _with_widened_weights(node: Node[Any]) -> Iterator[Node[Any]]:
    if has_weights(node) and node.output.type.is_float:
        x, weights, bias = node.inputs
        stored = stored_form(weights)
        if stored.type.is_quantized and stored.element.bits <= 8:
            yield (widening := _widening(stored, node))
            node = node.reading((x, widening.output, bias))
    yield node


def _widening(weights: Tensor, reader: Node[Any]) -> Node[Any]:
    type, bits = weights.type, weights.element.bits if is_packed(weights) else 8
    blocks = type.quantization if isinstance(type.quantization, PerBlock) else None
    op = Widen(bits, type.dtype.kind == "i", type.zero_point, blocks.size if blocks else 0)
    inputs = (
        weights.with_type(TensorType.of(np.uint8, (ceil_div(weights.size * bits, 8),))),
        Tensor.of(blocks.scales if blocks else scales(type)),
    )
    return Node(op, inputs, (Tensor(TensorType(Element.FLOAT32, type.shape)),), reader.origin)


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

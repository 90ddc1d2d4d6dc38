"""Turns a canonical graph for one call of a model into the graph for several calls at once.

A file has its batch in RESHAPE targets, slices and paddings, so it cannot just be given a larger
input. Here each primitive is told how to take a stack of its operands instead. The calls' values
lie one after another, in a tensor whose first axis is that many times as long.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.compiler.lowering.movement import concatenate
from nnapi_shim.graph import Graph, Node, Shape, Tensor
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import Convolution, MatMul
from nnapi_shim.primitives.elementwise import Binary, Cast, Clip, Lut, Select, Unary
from nnapi_shim.primitives.image import Pool, ResizeBilinear
from nnapi_shim.primitives.indexing import Gather, RavelIndex, TopK
from nnapi_shim.primitives.movement import Concat, Pad
from nnapi_shim.primitives.reduction import (
    ArgReduce,
    CumulativeSum,
    Norm,
    Reduce,
    Softmax,
    WindowSum,
)
from nnapi_shim.primitives.storage import Convert, Reshape, StridedCopy

# These treat each index along the first axis of their first input alike.
_ROW_WISE = (
    *(ArgReduce, Clip, Convert, Convolution, CumulativeSum, Lut, Norm, Pool, RavelIndex),
    *(Reduce, Reshape, ResizeBilinear, Softmax, TopK, WindowSum),
)


class _Stacks:
    def __init__(self, b: Builder, count: int) -> None:
        self.b, self.count = b, count
        self.stacked: dict[Tensor, Tensor] = {}  # For each tensor that differs from call to call.

    def folded_shape(self, shape: Shape) -> Shape:
        return (self.count * shape[0], *shape[1:]) if shape else (self.count,)

    def unfolded(self, x: Tensor, rank: int = 0) -> Tensor:
        """With an axis for the calls, and at least `rank` others. A shared tensor is repeated."""
        shape = (1,) * (rank - x.rank) + x.shape
        if x in self.stacked:
            return self.b.reshape(self.stacked[x], (self.count, *shape))
        return self.b.broadcast(x, (self.count, *shape))

    def folded(self, x: Tensor) -> Tensor:
        if x in self.stacked:
            return self.stacked[x]
        return self.b.reshape(self.unfolded(x), self.folded_shape(x.shape))

    def add(self, node: Node[Any], inputs: Sequence[Tensor], op: Primitive | None = None) -> Tensor:
        """For a primitive that works out the shape of its result."""
        return self.b.add(op or node.op, inputs, node.output.type.with_shape(None))

    def only_first_differs(self, node: Node[Any]) -> bool:
        return self.stacked.keys().isdisjoint(node.inputs[1:])


def _row_wise(s: _Stacks, node: Node[Any]) -> Tensor | None:
    if not s.only_first_differs(node):
        return None
    like = node.output.type.with_shape(s.folded_shape(node.output.shape))
    return s.b.add(node.op, [s.stacked[node.inputs[0]], *node.inputs[1:]], like)


def _elementwise(s: _Stacks, node: Node[Any]) -> Tensor:
    y = node.output

    def suits_folding(x: Tensor) -> bool:
        if x in s.stacked:
            return x.rank == y.rank and x.shape[:1] == y.shape[:1]
        return x.rank < y.rank or x.shape[:1] in ((), (1,))

    if all(map(suits_folding, node.inputs)):
        return s.add(node, [s.stacked.get(x, x) for x in node.inputs])
    return s.add(node, [s.unfolded(x, y.rank) if x in s.stacked else x for x in node.inputs])


def _strided_copy(s: _Stacks, node: Node[StridedCopy]) -> Tensor:
    (x,), shape, strides = node.inputs, node.output.shape, node.op.strides
    if shape[:1] == (1,):
        shape, strides = shape[1:], strides[1:]
    op = replace(node.op, strides=(x.size, *strides))
    return s.b.add(op, [s.stacked[x]], node.output.type.with_shape((s.count, *shape)))


def _matmul(s: _Stacks, node: Node[MatMul]) -> Tensor | None:
    left, right, bias = node.inputs
    if s.only_first_differs(node) and (right.rank == 2 or right.shape[0] == 1):
        rows = s.b.reshape(s.stacked[left], (s.count * left.size // left.shape[-1], left.shape[-1]))
        return s.add(node, [rows, s.b.reshape(right, right.shape[-2:]), bias])
    return s.add(node, [s.folded(left), s.folded(right), bias]) if right.rank == 3 else None


def _pad(s: _Stacks, node: Node[Pad]) -> Tensor | None:
    (x, fill), op = node.inputs, node.op
    if not (op.before[0] or op.after[0]):
        return _row_wise(s, node)
    if fill in s.stacked:
        return None
    return s.add(node, [s.unfolded(x), fill], Pad((0, *op.before), (0, *op.after)))


def _concat(s: _Stacks, node: Node[Concat]) -> Tensor:
    if node.op.axis:
        return s.add(node, list(map(s.folded, node.inputs)))
    return s.add(node, list(map(s.unfolded, node.inputs)), Concat(1))


def _gather(s: _Stacks, node: Node[Gather]) -> Tensor:
    table, indices = node.inputs
    batches, outer, size, inner = table.shape
    if table not in s.stacked and batches == outer == 1:
        return s.add(node, [table, s.b.reshape(s.stacked[indices], (1, s.count * indices.size))])
    if indices not in s.stacked and batches == 1:
        tables = s.b.reshape(s.stacked[table], (1, s.count * outer, size, inner))
        return s.add(node, [tables, indices])
    return s.add(node, [s.folded(table), s.folded(indices)])


def _call_by_call(s: _Stacks, node: Node[Any]) -> list[Tensor]:
    """Serves any primitive."""

    def operand(x: Tensor, call: int) -> Tensor:
        if x not in s.stacked:
            return x
        rows = s.b.reshape(s.stacked[x], (s.count, x.size))
        return s.b.reshape(s.b.slice(rows, [range(call, call + 1), range(x.size)]), x.shape)

    types = [y.type for y in node.outputs]
    calls = [
        s.b.add_many(node.op, [operand(x, call) for x in node.inputs], types)
        for call in range(s.count)
    ]
    return [
        concatenate(s.b, [s.b.reshape(y, (1, y.size)) for y in results], 0)
        for results in zip(*calls, strict=True)
    ]


# A rule gives the stacked result in any shape, or None if it does not apply to these operands.
_RULES: dict[type, Callable[[_Stacks, Node[Any]], Tensor | None]] = {
    **dict.fromkeys(_ROW_WISE, _row_wise),
    **dict.fromkeys((Binary, Cast, Select, Unary), _elementwise),
    StridedCopy: _strided_copy,
    MatMul: _matmul,
    Pad: _pad,
    Concat: _concat,
    Gather: _gather,
}


def add_batched(
    b: Builder, graph: Graph[Primitive], count: int, shared: Collection[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """Appends `count` calls of an optimised graph, and gives their inputs and outputs.

    The inputs in `shared` are the same for all calls. The others, and all outputs, are stacked.
    """
    if count == 1:
        b.nodes += graph.nodes
        return list(graph.inputs), list(graph.outputs)
    s = _Stacks(b, count)
    s.stacked = {x: x.with_shape(s.folded_shape(x.shape)) for x in graph.inputs if x not in shared}
    for node in graph.nodes:
        if s.stacked.keys().isdisjoint(node.inputs):
            b.nodes.append(node)
            continue
        b.origin = node.origin
        rule = next((_RULES[kind] for kind in type(node.op).__mro__ if kind in _RULES), None)
        result = rule(s, node) if rule else None
        results = _call_by_call(s, node) if result is None else [result]
        for y, stack in zip(node.outputs, results, strict=True):
            s.stacked[y] = b.reshape(stack, s.folded_shape(y.shape))
    return [s.stacked.get(x, x) for x in graph.inputs], list(map(s.folded, graph.outputs))

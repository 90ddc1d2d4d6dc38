"""Grouped-query attention copies its keys and values for each head. A product needs no copies."""

from dataclasses import replace
from typing import Any, NamedTuple

from nnapi_shim.graph import Graph, Node, Shape, Tensor
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul
from nnapi_shim.primitives.elementwise import Binary
from nnapi_shim.primitives.storage import Reshape, StridedCopy


class _Repeats(NamedTuple):
    """A tensor that is the result of `nodes`, with each `run` of elements there `times` over."""

    nodes: tuple[Node[Any], ...]
    run: int
    times: int

    @property
    def once(self) -> Tensor:
        return self.nodes[-1].output


def _resized(node: Node[Any], shape: Shape, **changes: Any) -> Node[Any]:
    return replace(node, outputs=(node.output.with_shape(shape),), **changes)


def _divided(shape: Shape, axis: int, by: int) -> Shape:
    return tuple(size // by if each == axis else size for each, size in enumerate(shape))


def _broadcast(node: Node[StridedCopy]) -> _Repeats | None:
    shape = node.output.shape
    axes = [axis for axis, size in enumerate(shape) if size > 1 and not node.op.strides[axis]]
    if not axes:
        return None
    axis = axes[-1]
    once = _resized(node, _divided(shape, axis, shape[axis]))
    return _Repeats((once,), contiguous_strides(shape)[axis], shape[axis])


def _transposed(node: Node[StridedCopy], x: _Repeats) -> _Repeats | None:
    """None unless the node permutes axes, one of which counts the copies in its low places."""
    shape, strides = node.output.shape, node.op.strides
    axes = sorted((axis for axis, size in enumerate(shape) if size > 1), key=lambda a: -strides[a])
    plain = contiguous_strides(tuple(shape[axis] for axis in axes))
    if node.output.size != node.inputs[0].size or [strides[a] for a in axes] != list(plain):
        return None
    axis = next((a for a in axes if strides[a] == x.run and shape[a] % x.times == 0), None)
    if axis is None:
        return None
    op = StridedCopy(tuple(stride // x.times if stride > x.run else stride for stride in strides))
    once = _resized(node, _divided(shape, axis, x.times), op=op, inputs=(x.once,))
    return _Repeats((*x.nodes, once), contiguous_strides(shape)[axis], x.times)


def _repeats(node: Node[Any], known: dict[Tensor, _Repeats]) -> _Repeats | None:
    x = next((known[tensor] for tensor in node.inputs if tensor in known), None)
    if isinstance(node.op, StridedCopy):
        return (x and _transposed(node, x)) or _broadcast(node)
    if x is None:
        return None
    if isinstance(node.op, Reshape):
        return x if node.output.type.with_shape(x.once.shape) == x.once.type else None
    if isinstance(node.op, Binary) and min(tensor.size for tensor in node.inputs) == 1:
        inputs = tuple(x.once if tensor in known else tensor for tensor in node.inputs)
        shape = (1,) * (max(tensor.rank for tensor in inputs) - x.once.rank) + x.once.shape
        return x._replace(nodes=(*x.nodes, _resized(node, shape, inputs=inputs)))
    return None


def _stacked(node: Node[Any], b: _Repeats) -> list[Node[Any]]:
    """The product with the matrices of `a` that meet the same one laid under each other."""
    count, rows, columns = node.output.shape
    count, rows = count // b.times, rows * b.times
    left, right = node.inputs
    operands = (
        left.with_shape((count, rows, left.shape[2])),
        right.with_shape((count, *right.shape[1:])),
    )
    product = _resized(node, (count, rows, columns), inputs=operands)
    pairs = zip((left, b.once), operands, strict=True)
    reshapes = [Node(Reshape(), (old,), (new,), node.origin) for old, new in pairs]
    return [
        *b.nodes,
        *reshapes,
        product,
        Node(Reshape(), product.outputs, node.outputs, node.origin),
    ]


def share_matrices(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Leaves the copies for `remove_dead_nodes`."""
    known: dict[Tensor, _Repeats] = {}
    nodes: dict[Node[Any], None] = {}  # An ordered set, as products may share an operand.
    for node in graph.nodes:
        b = known.get(node.inputs[1]) if isinstance(node.op, MatMul) else None
        if b and b.run * node.output.shape[0] == node.inputs[1].size:
            nodes |= dict.fromkeys(_stacked(node, b))
            continue
        nodes[node] = None
        if repeats := _repeats(node, known):
            known[node.output] = repeats
    return replace(graph, nodes=tuple(nodes))

"""Grouped-query attention copies its keys and values for each head. A product needs no copies."""

from dataclasses import replace

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Graph, Node, Shape, Tensor
from nnapi_shim.graph.strides import broadcast_shapes, contiguous_strides
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul, is_dense
from nnapi_shim.primitives.elementwise import Binary
from nnapi_shim.primitives.storage import Broadcast, Reshape, Transpose


class _Repeats(NamedTuple):
    """A tensor in which each `run` consecutive elements come `times` in a row."""

    nodes: tuple[Node[Primitive], ...]  # They compute it with each run only once.
    run: int
    times: int

    @property
    def once(self) -> Tensor:
        return self.nodes[-1].output


def _like(node: Node[Primitive], op: Primitive, shape: Shape, *inputs: Tensor) -> Node[Primitive]:
    return Node(op, inputs, (node.output.with_shape(shape),), node.origin)


def _divided(shape: Shape, axis: int, by: int) -> Shape:
    return tuple(size // by if each == axis else size for each, size in enumerate(shape))


def _broadcast(node: Node[Primitive]) -> _Repeats:
    """Along the last axis that grows."""
    (x,), shape = node.inputs, node.output.shape
    own = (1,) * (len(shape) - x.rank) + x.shape
    axis = max(axis for axis, size in enumerate(shape) if size != own[axis])
    fewer = _divided(shape, axis, shape[axis])
    once = _like(node, Broadcast(fewer), fewer, x)
    return _Repeats((once,), contiguous_strides(shape)[axis], shape[axis])


def _transposed(node: Node[Primitive], op: Transpose, x: _Repeats) -> _Repeats | None:
    """None unless the copies are neighbours along one axis, as heads of one group are."""
    shape = node.inputs[0].shape
    for axis, stride in enumerate(contiguous_strides(shape)):
        if stride == x.run and shape[axis] % x.times == 0:
            fewer = _like(node, Reshape(), _divided(shape, axis, x.times), x.once)
            once = _like(node, op, op.result_shape(fewer.output.shape), fewer.output)
            run = contiguous_strides(node.output.shape)[op.order.index(axis)]
            return _Repeats((*x.nodes, fewer, once), run, x.times)
    return None


def _repeats(node: Node[Primitive], known: dict[Tensor, _Repeats]) -> _Repeats | None:
    x = next((known[tensor] for tensor in node.inputs if tensor in known), None)
    match node.op:
        case Broadcast():
            return _broadcast(node)
        case Transpose() if x:
            return _transposed(node, node.op, x)
        case Reshape() if x and node.output.type.with_shape(x.once.shape) == x.once.type:
            return x
        case Binary() if x and min(tensor.size for tensor in node.inputs) == 1:
            inputs = [x.once if tensor in known else tensor for tensor in node.inputs]
            shape = broadcast_shapes(*(tensor.shape for tensor in inputs))
            return x._replace(nodes=(*x.nodes, _like(node, node.op, shape, *inputs)))
    return None


def _stacked(node: Node[Primitive], b: _Repeats) -> list[Node[Primitive]]:
    """The product, with the matrices of `a` that share one of `b` stacked into one."""
    (left, right, *others), (count, rows, columns) = node.inputs, node.output.shape
    count, rows = count // b.times, rows * b.times
    a = left.with_shape((count, rows, left.shape[2]))
    shared = right.with_shape((count, *right.shape[1:]))
    product = _like(node, node.op, (count, rows, columns), a, shared, *others)
    pairs = ((left, a), (b.once, shared), (product.output, node.output))
    *before, after = (Node(Reshape(), (old,), (new,), node.origin) for old, new in pairs)
    return [*b.nodes, *before, product, after]


def share_matrices(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Leaves the copies for `remove_dead_nodes`."""
    if not (graph.has(Broadcast) and graph.has(MatMul)):
        return graph
    known: dict[Tensor, _Repeats] = {}
    nodes: dict[Node[Primitive], None] = {}  # An ordered set, as products may share an operand.
    for node in graph.nodes:
        is_batched = isinstance(node.op, MatMul) and not is_dense(node)
        b = known.get(node.inputs[1]) if is_batched else None
        if b and b.run * node.output.shape[0] == node.inputs[1].size:
            nodes |= dict.fromkeys(_stacked(node, b))
            continue
        nodes[node] = None
        if repeats := _repeats(node, known):
            known[node.output] = repeats
    return replace(graph, nodes=tuple(nodes))

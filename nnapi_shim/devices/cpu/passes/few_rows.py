"""Products of a few rows with a matrix that comes at run time, which would cost more to pack."""

from typing import Any

from nnapi_shim.devices.cpu.passes.products import Matrices, StridedMatMul, strided
from nnapi_shim.graph import Element, Graph, Node
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul, is_dense

# By the type, and by whether the matrix runs along the depth, which takes sums across lanes.
_MAX_ROWS = {
    (Element.FLOAT32, False): 32,
    (Element.FLOAT32, True): 8,
    (Element.INT8, False): 16,
    (Element.INT8, True): 8,
}


def reads_in_place(node: Node[Any]) -> bool:
    """Whether this batched product is for a kernel that packs nothing."""
    op = strided(node)
    _, down, across = op.b.strides
    return 1 in (down, across) and _are_few(node, op.a.shape[1], op.transpose_b == (across == 1))


def unpack_few_rows(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes such a dense layer a batched product, which no pass takes for a convolution."""
    return replace_nodes(graph, lambda node: [_batched(node)]) if graph.has(MatMul) else graph


def _are_few(node: Node[Any], rows: int, is_along_depth: bool) -> bool:
    a, b, bias = node.inputs
    if b.is_constant or not (a.size and a.element is b.element is node.output.element):
        return False
    is_plain = b.type.is_float or (bias.omitted and b.type.scale > 0)
    return is_plain and rows <= _MAX_ROWS.get((b.element, is_along_depth), 0)


def _batched(node: Node[Any]) -> Node[Any]:
    if not is_dense(node):
        return node
    (a, b, _), columns = node.inputs, node.output.shape[-1]
    if not _are_few(node, rows := node.output.size // columns, node.op.transpose_b):
        return node
    shapes = (1, rows, a.shape[-1]), (1, *b.shape), (1, rows, columns)
    left, right, result = map(Matrices.contiguous, shapes)
    op = StridedMatMul(left, right, result, node.op.transpose_b, node.op.clamp)
    return Node(op, node.inputs, node.outputs, node.origin)

"""Every device's GEMM reads its left operand by rows."""

from dataclasses import replace

from nnapi_shim.graph import Graph, Node
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul
from nnapi_shim.primitives.storage import Transpose


def transpose_left_operands(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes a MatMul's `transpose_a` a Transpose, which may merge with the moves before it."""
    return replace_nodes(graph, _by_rows) if graph.has(MatMul) else graph


def _by_rows(node: Node[Primitive]) -> list[Node[Primitive]]:
    if not (isinstance(node.op, MatMul) and node.op.transpose_a):
        return [node]
    a, *others = node.inputs
    swap = Transpose((*range(a.rank - 2), a.rank - 1, a.rank - 2))
    rows = a.with_shape(swap.result_shape(a.shape))
    product = replace(node, op=replace(node.op, transpose_a=False), inputs=(rows, *others))
    return [Node(swap, (a,), (rows,), node.origin), product]

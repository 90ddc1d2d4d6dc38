"""Every device's GEMM reads its left operand by rows."""

from dataclasses import replace

from nnapi_shim.graph import Graph, Node
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul
from nnapi_shim.primitives.storage import Transpose


def transpose_left_operands(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes a MatMul's `transpose_a` a Transpose, which may merge with the moves before it."""
    if not graph.has(MatMul):
        return graph
    nodes: list[Node[Primitive]] = []
    for node in graph.nodes:
        if isinstance(node.op, MatMul) and node.op.transpose_a:
            a, *others = node.inputs
            swap = Transpose((*range(a.rank - 2), a.rank - 1, a.rank - 2))
            rows = a.with_shape(swap.result_shape(a.shape))
            nodes.append(Node(swap, (a,), (rows,), node.origin))
            node = replace(node, op=replace(node.op, transpose_a=False), inputs=(rows, *others))
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))

"""A product of one row with a matrix that comes at run time, which would cost more to pack."""

from typing import Any

from nnapi_shim._enums import BinaryFunction
from nnapi_shim.graph import ABSENT, Graph, Node
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul, is_dense
from nnapi_shim.primitives.elementwise import Binary
from nnapi_shim.primitives.storage import Reshape


def swap_lone_rows(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes the row the right operand, so that it is packed and the matrix read where it lies."""
    return replace_nodes(graph, lambda node: _swapped(node) if _suits(node) else [node])


def _suits(node: Node[Any]) -> bool:
    if not (is_dense(node) and node.op.transpose_b and node.output.type.is_float):
        return False
    row, matrix, _ = node.inputs
    return not matrix.is_constant and row.size == matrix.shape[1] and min(matrix.shape) >= 64


def _swapped(node: Node[Any]) -> list[Node[Primitive]]:
    (x, matrix, bias), output, origin = node.inputs, node.output, node.origin
    row, column = x.with_shape((1, x.size)), output.with_shape((output.size, 1))
    sums = output if bias.omitted else output.with_shape(output.shape)
    product = MatMul(transpose_b=True, clamp=node.op.clamp if bias.omitted else Clamp())
    nodes: list[Node[Primitive]] = [
        Node(Reshape(), (x,), (row,), origin),
        Node(product, (matrix, row, ABSENT), (column,), origin),
        Node(Reshape(), (column,), (sums,), origin),
    ]
    if not bias.omitted:
        nodes.append(
            Node(Binary(BinaryFunction.ADD, node.op.clamp), (sums, bias), (output,), origin)
        )
    return nodes

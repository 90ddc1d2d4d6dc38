"""Moves become strided copies, where one often does the work of two and transpositions cancel."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from nnapi_shim.graph import Graph, Node, Shape, Tensor
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.storage import Move, Reshape, StridedCopy


@lru_cache(maxsize=256)  # Layers repeat their moves.
def _compose(
    first: StridedCopy, between: Shape, op: StridedCopy, shape: Shape
) -> StridedCopy | None:
    """The two as one, unless `op` wraps around an axis of the first's result, `between`.

    Only a Reshape between them can make it do so.
    """
    sizes, steps = (1, *between), np.array(shape, int) - 1
    # Of the second's first element, and of its neighbour along each axis.
    positions = op.offset + np.minimum([0, *steps], 1) * (0, *op.strides)
    coordinates = np.array(np.unravel_index(positions, sizes))
    corner, moves = coordinates[:, 0], coordinates[:, 1:] - coordinates[:, :1]
    lowest, highest = corner + np.minimum(moves, 0) @ steps, corner + np.maximum(moves, 0) @ steps
    if (lowest < 0).any() or (highest >= sizes).any():
        return None
    strides = np.array((0, *first.strides))
    return StridedCopy(tuple((strides @ moves).tolist()), first.offset + int(strides @ corner))


def make_strided_copies(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Each reads what the one before it read, if it can. It leaves dead nodes."""
    if not graph.has(Move | StridedCopy):
        return graph
    made_by: dict[Tensor, Node[StridedCopy]] = {}  # Also for the reshapes of a result.
    nodes = []
    for node in graph.nodes:
        first = made_by.get(node.inputs[0]) if node.inputs else None
        op = node.op.strided(node.inputs[0].shape) if isinstance(node.op, Move) else node.op
        if isinstance(op, Reshape) and first and first.output.dtype == node.output.dtype:
            made_by[node.output] = first
        elif isinstance(op, StridedCopy):
            copy = Node(op, node.inputs, node.outputs, node.origin)
            if first and (both := _compose(first.op, first.output.shape, op, node.output.shape)):
                copy = Node(both, first.inputs, node.outputs, node.origin)
            made_by[node.output] = node = copy
            if copy.op.is_reshape(copy.inputs[0].size, copy.output.shape):
                node = Node(Reshape(), copy.inputs, copy.outputs, copy.origin)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))

"""One strided copy can often do the work of two, and two transpositions may cancel."""

import math
from dataclasses import replace

from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.storage import Reshape, StridedCopy


def _compose(first: Node[StridedCopy], second: Node[StridedCopy]) -> StridedCopy | None:
    """The two as one, if each axis of the second stays within one axis of the first's result."""
    sizes = first.output.shape
    units = contiguous_strides(sizes)
    corner = [second.op.offset // unit % size for unit, size in zip(units, sizes, strict=True)]
    lowest, highest = list(corner), list(corner)
    strides = []
    for count, stride in zip(second.output.shape, second.op.strides, strict=True):
        if count == 1 or stride == 0:
            strides.append(0)
            continue
        axis = next(axis for axis, unit in enumerate(units) if unit <= abs(stride))
        if stride % units[axis]:
            return None
        step = stride // units[axis]
        (highest if step > 0 else lowest)[axis] += (count - 1) * step
        if lowest[axis] < 0 or highest[axis] >= sizes[axis]:
            return None
        strides.append(step * first.op.strides[axis])
    offset = sum(map(math.prod, zip(corner, first.op.strides, strict=True)))
    return StridedCopy(tuple(strides), first.op.offset + offset)


def _moves_nothing(op: StridedCopy, x: Tensor, y: Tensor) -> bool:
    axes = zip(y.shape, op.strides, contiguous_strides(y.shape), strict=True)
    return x.size == y.size and all(size == 1 or a == b for size, a, b in axes)


def merge_rearrangements(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes a StridedCopy read what the one before it read, as between two NCHW operations."""
    made_by: dict[Tensor, Node[StridedCopy]] = {}  # Also for the reshapes of a result.
    nodes = []
    for node in graph.nodes:
        first = made_by.get(node.inputs[0]) if node.inputs else None
        if isinstance(node.op, Reshape) and first and first.output.dtype == node.output.dtype:
            made_by[node.output] = first
        elif isinstance(node.op, StridedCopy):
            second = Node(node.op, node.inputs, node.outputs, node.origin)
            if first and (both := _compose(first, second)):
                second = replace(second, op=both, inputs=first.inputs)
            made_by[node.output] = node = second
            if _moves_nothing(second.op, second.inputs[0], second.output):
                node = Node(Reshape(), second.inputs, second.outputs, second.origin)
        nodes.append(node)
    return Graph(tuple(nodes), graph.inputs, graph.outputs)

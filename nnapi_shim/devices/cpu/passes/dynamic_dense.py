"""Gathers the nodes of a dense layer with dynamic-range weights, which one kernel may compute."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import Conv
from nnapi_shim.primitives.dynamic_range import DequantizeSums, QuantizeRows
from nnapi_shim.primitives.storage import Reshape


class DynamicDense(Primitive):
    """Nodes that each alone read the one before. Its inputs are all that they read from outside."""

    parts: tuple[Node[Any], ...]

    def __repr__(self) -> str:
        return "DynamicDense"

    def inner_nodes(self) -> Sequence[Node[Primitive]]:
        return self.parts


_PARTS = (QuantizeRows, Reshape, Conv, Reshape, DequantizeSums)


def fuse_dynamic_dense(graph: Graph[Primitive]) -> Graph[Primitive]:
    ends = [node for node in graph.nodes if isinstance(node.op, DequantizeSums)]
    if not ends:
        return graph
    producers, sole_readers = graph.producers(), graph.sole_consumers()
    nodes: dict[Node[Any], Node[Any]] = {node: node for node in graph.nodes}
    for end in ends:
        parts: list[Node[Any]] = [end]
        while len(parts) < len(_PARTS) and parts[0].inputs[0] in producers:
            parts.insert(0, producers[parts[0].inputs[0]])
        inner: list[Tensor] = [tensor for part in parts[:-1] for tensor in part.outputs]
        is_private = all(sole_readers.get(tensor) in parts for tensor in inner)
        if is_private and tuple(type(part.op) for part in parts) == _PARTS:
            inputs = tuple(x for part in parts for x in part.inputs if x not in inner)
            nodes[end] = replace(end, op=DynamicDense(tuple(parts)), inputs=inputs)
            for part in parts[:-1]:
                del nodes[part]
    return replace(graph, nodes=tuple(nodes.values()))

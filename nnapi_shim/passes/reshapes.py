"""Reshapes cost nothing to run, but they hide a producer from its consumer."""

from dataclasses import replace

from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.storage import Reshape


def merge_reshapes(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes every Reshape read the tensor that its chain began with, and skips a round trip."""
    origins: dict[Tensor, Tensor] = {}

    def shortcut(tensor: Tensor) -> Tensor:
        origin = origins.get(tensor, tensor)
        return origin if origin.type == tensor.type else tensor

    nodes = []
    for node in graph.nodes:
        if isinstance(node.op, Reshape):
            origins[node.output] = origins.get(node.inputs[0], node.inputs[0])
            nodes.append(replace(node, inputs=(origins[node.output],)))
        else:
            inputs = tuple(map(shortcut, node.inputs))
            nodes.append(node if inputs == node.inputs else replace(node, inputs=inputs))
    return Graph(tuple(nodes), graph.inputs, tuple(map(shortcut, graph.outputs)))

"""Reshapes cost nothing to run, but they hide a producer from its consumer."""

from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.storage import Reshape


def merge_reshapes(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Makes every Reshape read the tensor that its chain began with, and skips a round trip."""
    origins: dict[Tensor, Tensor] = {}
    round_trips: dict[Tensor, Tensor] = {}
    nodes = []
    for node in graph.nodes:
        if isinstance(node.op, Reshape):
            origin = origins[node.output] = origins.get(node.inputs[0], node.inputs[0])
            if origin.type == node.output.type:
                round_trips[node.output] = origin
            nodes.append(node.reading((origin,)))
        else:
            nodes.append(node.reading(tuple(map(round_trips.get, node.inputs, node.inputs))))
    outputs = tuple(map(round_trips.get, graph.outputs, graph.outputs))
    return Graph(tuple(nodes), graph.inputs, outputs)

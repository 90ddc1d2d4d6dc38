"""The order of a training step's nodes."""

from dataclasses import replace
from typing import Any

from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.storage import Reshape


def _updates(graph: Graph[Primitive]) -> set[Node[Any]]:
    """The element-wise nodes from which only such nodes lead to the outputs."""
    updates: set[Node[Any]] = set()
    read_by_others: set[Tensor] = set()
    for node in reversed(graph.nodes):
        if node.op.is_elementwise and node.output not in read_by_others:
            updates.add(node)
        else:
            read_by_others.update(node.inputs)
    return updates


def order_for_memory(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Applies each gradient as soon as it is known, so that it dies while it is still in cache.

    An update waits for the other readers of the old weight, which it may then overwrite.
    """
    updates = _updates(graph)
    storage = {x: x for x in graph.inputs}  # The input whose bytes a tensor is.
    ready: dict[Tensor, int] = {}  # The place of the node after which an update may read it.
    places: dict[Node[Any], int] = {}
    for place, node in enumerate(graph.nodes):
        if isinstance(node.op, Reshape) and node.inputs[0] in storage:
            storage[node.output] = storage[node.inputs[0]]
        if node not in updates:
            places[node] = place
            read = [storage[x] for x in node.inputs if x in storage]
            ready.update(dict.fromkeys([*read, *node.outputs], place))
    for node in filter(updates.__contains__, graph.nodes):
        waits = (ready.get(each, -1) for x in node.inputs for each in (x, storage.get(x, x)))
        places[node] = ready[node.output] = max(waits)
    return replace(graph, nodes=tuple(sorted(places, key=places.__getitem__)))

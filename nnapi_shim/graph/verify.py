"""The structural rules of a graph."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush

from nnapi_shim.graph.errors import ModelError
from nnapi_shim.graph.graph import Graph, Node, Op_co
from nnapi_shim.graph.tensor import Tensor


def _is_sorted(nodes: Sequence[Node[object]], unwritten: set[Tensor]) -> bool:
    for node in nodes:
        if not unwritten.isdisjoint(node.inputs):
            return False
        unwritten.difference_update(node.outputs)
    return True


def sort_nodes(nodes: Sequence[Node[Op_co]]) -> tuple[Node[Op_co], ...]:
    """The nodes in an order they can run in, as close to the given one as that allows."""
    computed = {tensor for node in nodes for tensor in node.outputs}
    if _is_sorted(nodes, computed.copy()):
        return tuple(nodes)
    awaited = [computed.intersection(node.inputs) for node in nodes]
    waiting: defaultdict[Tensor, list[int]] = defaultdict(list)
    for index, tensors in enumerate(awaited):
        for tensor in tensors:
            waiting[tensor].append(index)

    ready = [index for index, tensors in enumerate(awaited) if not tensors]
    ordered = []
    while ready:
        ordered.append(nodes[heappop(ready)])
        for tensor in ordered[-1].outputs:
            for index in waiting.pop(tensor, ()):
                awaited[index].remove(tensor)
                if not awaited[index]:
                    heappush(ready, index)
    if waiting:
        stuck = min(min(indices) for indices in waiting.values())
        raise ModelError(f"{nodes[stuck].origin} depends on a cycle of operations")
    return tuple(ordered)


def verify(graph: Graph[object]) -> None:
    """Checks that every tensor is written once, and before it is read."""
    written = set(graph.inputs)

    def is_defined(tensor: Tensor) -> bool:
        return tensor.is_constant or tensor in written or tensor.omitted or bool(tensor.subgraph)

    for node in graph.nodes:
        for tensor in node.inputs:
            if not is_defined(tensor):
                raise ModelError(f"{node.origin} reads {_name(tensor)}, which has no value")
        for tensor in node.outputs:
            if is_defined(tensor):
                raise ModelError(f"{node.origin} writes {_name(tensor)}, which has a value already")
            written.add(tensor)
    for tensor in graph.outputs:
        if not is_defined(tensor):
            raise ModelError(f"no operation writes {_name(tensor)}, an output of the model")


def _name(tensor: Tensor) -> str:
    return tensor.name or str(tensor.type)

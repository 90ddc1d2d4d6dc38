"""Divides a canonical graph between the CPU and an accelerator.

Nothing here depends on the thread count, since the two devices round differently.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from nnapi_shim.graph import Graph, Node, Origin
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.storage import Reshape

Nodes = Sequence[Node[Any]]

# Rough figures for one core, and for a GPU on PCI Express. A schedule measures instead.
_CPU_MACS_PER_SECOND = 40e9
_CPU_BYTES_PER_SECOND = 10e9
_KERNEL_SECONDS = 2e-6
_ROUND_TRIP_SECONDS = 15e-6
_LINK_BYTES_PER_SECOND = 10e9


def cut(
    graph: Graph[Primitive],
    offloaded: Collection[Node[Any]],
    wrap: Callable[[Graph[Primitive]], Primitive],
) -> Graph[Primitive]:
    """The graph with the offloaded nodes gathered into the fewest nodes that `wrap` can make."""
    borders, nodes = _Borders(graph), list[Node[Any]]()
    offloaded = _with_reshapes_placed(graph, offloaded)
    for stage in _stages(graph, offloaded, borders):
        if stage[0] in offloaded:
            part = borders.subgraph(stage)
            origin = Origin.union(node.origin for node in stage)
            stage = [Node(wrap(part), part.inputs, part.outputs, origin)]
        nodes += stage
    return Graph(tuple(nodes), graph.inputs, graph.outputs)


def worth_offloading(graph: Graph[Primitive], able: Collection[Node[Any]]) -> set[Node[Any]]:
    """The `able` nodes whose connected component saves more time than its transfers take."""
    borders, kept = _Borders(graph), set[Node[Any]]()
    able = _with_reshapes_placed(graph, able)
    for stage in _stages(graph, able, borders):
        if stage[0] not in able:
            continue
        gains = [(_gain(component, borders), component) for component in _components(stage)]
        if sum(max(gain, 0) for gain, _ in gains) > _ROUND_TRIP_SECONDS:
            kept.update(node for gain, component in gains if gain > 0 for node in component)
    return kept


def _with_reshapes_placed(
    graph: Graph[Primitive], offloaded: Collection[Node[Any]]
) -> Collection[Node[Any]]:
    """A reshape is free on either device, so it goes where it causes no copy of its own."""
    if len(offloaded) == len(graph.nodes):
        return offloaded
    producers, readers, results = graph.producers(), graph.consumers(), set(graph.outputs)
    placed = {node for node in offloaded if not isinstance(node.op, Reshape)}
    for node in (node for node in reversed(graph.nodes) if isinstance(node.op, Reshape)):
        read_there = [reader in placed for reader in readers[node.output]]
        if producers.get(node.inputs[0]) in offloaded:
            belongs = any(read_there)
        else:
            belongs = all(read_there) and node.output not in results
        if belongs:
            placed.add(node)
    return placed


class _Borders:
    """The live-in and live-out tensors of any set of a graph's nodes."""

    def __init__(self, graph: Graph[Primitive]) -> None:
        self._readers, self._results = graph.consumers(), set(graph.outputs)

    def subgraph(self, nodes: Nodes) -> Graph[Primitive]:
        inside = set(nodes)
        written = dict.fromkeys(tensor for node in nodes for tensor in node.outputs)
        read = dict.fromkeys(tensor for node in nodes for tensor in node.variable_inputs)
        inputs = (tensor for tensor in read if tensor not in written)
        outputs = (
            t for t in written if t in self._results or not inside.issuperset(self._readers[t])
        )
        return Graph(tuple(nodes), tuple(inputs), tuple(outputs))

    def bytes(self, nodes: Nodes) -> int:
        part = self.subgraph(nodes)
        return sum(tensor.type.nbytes for tensor in part.inputs + part.outputs)


def _stages(
    graph: Graph[Primitive], offloaded: Collection[Node[Any]], borders: _Borders
) -> list[Nodes]:
    """The nodes in stages that alternate between the two devices.

    Scheduling as soon as possible and as late as possible both give the fewest stages. This takes
    the one that transfers fewer bytes.
    """
    if graph.nodes and len(offloaded) == len(graph.nodes):
        return [graph.nodes]
    producers, readers = graph.producers(), graph.consumers()

    def turns(
        order: Iterable[Node[Any]], awaited: Callable[[Node[Any]], Iterable[Node[Any]]], sign: int
    ) -> list[Nodes]:
        turn: dict[Node[Any], int] = {}  # Even on the CPU, and odd on the accelerator.
        for node in order:
            first = max((turn[other] for other in awaited(node)), default=0)
            turn[node] = first + (first % 2 != (node in offloaded))
        return _grouped(graph.nodes, lambda node: sign * turn[node])

    early = turns(graph.nodes, lambda n: (producers[t] for t in n.inputs if t in producers), 1)
    late = turns(graph.nodes[::-1], lambda n: (r for t in n.outputs for r in readers[t]), -1)
    return min(early, late, key=lambda s: sum(borders.bytes(n) for n in s if n[0] in offloaded))


def _grouped(nodes: Nodes, key: Callable[[Node[Any]], int]) -> list[Nodes]:
    groups = defaultdict(list)
    for node in nodes:
        groups[key(node)].append(node)
    return [groups[number] for number in sorted(groups)]


def _components(nodes: Nodes) -> list[Nodes]:
    """The connected components of the nodes. A shared constant does not connect two."""
    touching = defaultdict(list)
    for node in nodes:
        for tensor in (*node.variable_inputs, *node.outputs):
            touching[tensor].append(node)
    component: dict[Node[Any], int] = {}
    for number, first in enumerate(nodes):
        pending = [first]
        while pending:
            if (node := pending.pop()) not in component:
                component[node] = number
                pending += (n for t in node.inputs + node.outputs for n in touching.pop(t, ()))
    return _grouped(nodes, component.__getitem__)


def _gain(nodes: Nodes, borders: _Borders) -> float:
    """The seconds saved by offloading the nodes, not counting their stage's round trip."""
    works = [node.op.work(node) for node in nodes if not isinstance(node.op, Reshape)]
    on_cpu = sum(
        (work.float_macs + work.integer_macs) / _CPU_MACS_PER_SECOND
        + work.bytes / _CPU_BYTES_PER_SECOND
        for work in works
    )
    return on_cpu - len(works) * _KERNEL_SECONDS - borders.bytes(nodes) / _LINK_BYTES_PER_SECOND

"""Schedules a training step on the CPU, so that it updates its state in place."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from nnapi_shim._enums import Isa, Space
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.passes import fuse
from nnapi_shim.devices.cpu.passes.stages import nodes_of
from nnapi_shim.devices.cpu.passes.views import View
from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.steps import StepList
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.elementwise import Cast
from nnapi_shim.primitives.storage import Convert, Reshape, StridedCopy

_ALIASING = (Reshape, StridedCopy, View, Cast, Convert)


def _is_pointwise(node: Node[Any]) -> bool:
    return all(each.op.is_elementwise for each in nodes_of(node))


def _last_reads(nodes: Iterable[Node[Any]], graph: Graph[Primitive]) -> dict[Tensor, Node[Any]]:
    """The last of these nodes that may read each input's bytes, under every alias too."""
    owners = {x: x for x in graph.inputs}
    for node in graph.nodes:
        if isinstance(node.op, _ALIASING) and node.inputs[0] in owners:
            owners[node.output] = owners[node.inputs[0]]
    last = {owners[x]: node for node in nodes for x in node.inputs if x in owners}
    return {x: last[owner] for x, owner in owners.items() if owner in last}


def _with_early_updates(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Applies each gradient as soon as it is known, so that it dies while it is still in cache.

    An update is a pointwise node that leads to the outputs through such nodes alone. It waits for
    the other readers of what it reads.
    """
    places: dict[Node[Any], int] = {}
    needed: set[Tensor] = set()
    for place, node in reversed(list(enumerate(graph.nodes))):
        if not _is_pointwise(node) or node.output in needed:
            places[node] = place
            needed.update(node.inputs)
    others = dict.fromkeys(reversed(places))
    ready = {x: places[node] for x, node in _last_reads(others, graph).items()}
    ready |= {y: places[node] for node in others for y in node.outputs if y not in ready}
    for node in graph.nodes:
        if node not in places:
            places[node] = ready[node.output] = max(ready.get(x, -1) for x in node.inputs)
    order = sorted(graph.nodes, key=lambda node: (places[node], node not in others))
    return replace(graph, nodes=tuple(order))


class _StepEmitter(Emitter):
    """A pointwise update works within a copy of its state, which is copied back at the end.

    Buffer assignment drops both copies, as for a loop's state, unless the old value is still read.
    """

    trusts_filters = True  # Weights that are not finite end the training anyway.
    old_values: dict[Tensor, Tensor]  # By the new ones.

    def node(self, node: Node[Any]) -> None:
        if (old := self.old_values.get(node.outputs[0])) is None or not _is_pointwise(node):
            super().node(node)
            return
        state, copy = self.ref(old), self.ref(node.output)
        self.copy(state, copy, old.type.nbytes)
        self.place(old, copy)
        super().node(node)
        self.place(old, state)


def schedule_step(graph: Graph[Primitive], states: int, isa: Isa, threads: int) -> StepList:
    """The graph's first inputs are state, and as many of its first outputs are the new values.

    The plan takes each state as an output alone, which it reads and then overwrites. A new value is
    computed by a node, or is the old one.
    """
    graph = _with_early_updates(fuse(graph))
    inputs, outputs = (
        [Ref(Buffer(space, x.type.nbytes, index)) for index, x in enumerate(tensors)]
        for space, tensors in ((Space.INPUT, graph.inputs[states:]), (Space.OUTPUT, graph.outputs))
    )
    emit = _StepEmitter(isa, threads, lambda fused: fused, Algorithms())
    emit.old_values = dict(zip(graph.outputs[:states], graph.inputs, strict=False))
    places = [None if k < states else ref for k, ref in enumerate(outputs)]
    with emit.block() as steps:
        sections = emit.graph(graph, outputs[:states] + inputs, places)
        for new, state in zip(graph.outputs[:states], outputs, strict=False):
            if emit.ref(new) != state:
                emit.copy(emit.ref(new), state, new.type.nbytes)
    return StepList(steps, isa, threads, sections)

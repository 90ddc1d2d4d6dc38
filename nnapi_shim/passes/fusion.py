"""The fuser of every device: gathers element-wise producers, and anchors, into regions.

A producer that is *inlined* is computed where it is read, and never stored. An *anchor* is a node
with a kernel of its own, which hands its results to the nodes after it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Graph, Node
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.region import Nodes, Region


class Policy(ABC):
    """What a device can run as one region."""

    @abstractmethod
    def inlines(self, node: Node[Any]) -> bool:
        """Whether the node can be computed element by element, as its readers ask."""

    def inlines_through(self, node: Node[Any], readers: Sequence[Node[Any]]) -> bool:
        """Whether to inline it into these readers, which reorder, repeat or skip its elements."""
        return len(readers) == 1

    @abstractmethod
    def anchors(self, node: Node[Any]) -> bool:
        """Whether the node's kernel takes an epilogue."""

    @abstractmethod
    def prologue_inputs(self, anchor: Node[Any]) -> Collection[int]:
        """The positions of the inputs that a prologue may compute."""

    @abstractmethod
    def admits(self, nodes: Nodes) -> bool:
        """Whether these nodes are within the limits of one region."""

    def repays(self, region: Region) -> bool:
        """If not, its nodes stay as they were."""
        return True


class _Group:
    """A region as it grows, from its last node back."""

    def __init__(self, last: Node[Any]) -> None:
        self.nodes: Nodes = (last,)
        self.anchor: Node[Any] | None = None
        self.prologue: Nodes = ()


class _Use(NamedTuple):
    """Which group reads a tensor, and in which order. Equal uses compute an element once."""

    group: _Group | None  # None for a reader that needs the tensor in memory.
    # None if it is read in the order of the group's result. Else the node that reorders it, such
    # as a broadcast, and the position of that input.
    through: tuple[Node[Any], int] | None = None


def _group_to_join(node: Node[Any], uses: Collection[_Use], policy: Policy) -> _Group | None:
    groups = {use.group for use in uses}
    group = groups.pop() if len(groups) == 1 else None
    if group is None:
        return None
    readers = [use.through[0] for use in uses if use.through]
    if not policy.inlines(node):
        fits = not readers and group.anchor is None and policy.anchors(node)
    elif readers:  # They may skip elements, and so would miss a failure.
        readers += group.nodes[-1:] * (len(uses) - len(readers))
        fits = not node.op.may_fail(node) and policy.inlines_through(node, readers)
    else:
        fits = True
    return group if fits and policy.admits((node, *group.nodes)) else None


def _groups(graph: Graph[Primitive], policy: Policy) -> dict[Node[Any], _Group]:
    """By their last nodes, from the graph's end. A node joins the group of all its readers."""
    groups: dict[Node[Any], _Group] = {}
    uses = {tensor: {_Use(None)} for tensor in graph.outputs}
    for node in reversed(graph.nodes):
        own = uses.get(node.outputs[0], set())
        if group := _group_to_join(node, own, policy):
            group.nodes = (node, *group.nodes)
        else:
            group = groups[node] = _Group(node)
            own = {_Use(group)}
        if not policy.inlines(node):
            group.anchor = node
        aligned = node.op.aligned_inputs(node)
        for position, x in enumerate(node.inputs):
            if x.is_constant:
                continue
            inherited = own if position in aligned else {_Use(group, (node, position))}
            uses.setdefault(x, set()).update({_Use(None)} if group.anchor is node else inherited)
    return groups


def _absorb_prologues(
    graph: Graph[Primitive], groups: dict[Node[Any], _Group], policy: Policy
) -> None:
    """Moves a group without an anchor in front of the anchor that alone reads it."""
    producers, reads = graph.producers(), graph.reads()
    for group in list(groups.values()):
        if group.anchor is None or not policy.anchors(group.anchor):
            continue
        for x in (group.anchor.inputs[k] for k in policy.prologue_inputs(group.anchor)):
            chain = groups.get(producers[x]) if x in producers and reads[x] == 1 else None
            if chain is None or chain.anchor or any(n.op.may_fail(n) for n in chain.nodes):
                continue
            if policy.admits(chain.nodes + group.prologue + group.nodes):
                group.prologue = groups.pop(producers[x]).nodes + group.prologue


def _nodes_of(group: _Group, policy: Policy) -> Iterable[Node[Any]]:
    if len(group.nodes) == 1 and not group.prologue and group.anchor:
        return group.nodes
    epilogue = tuple(node for node in group.nodes if node is not group.anchor)
    region = Region(group.prologue, group.anchor, epilogue)
    return [region.as_node()] if policy.repays(region) else group.prologue + group.nodes


def fuse_regions(graph: Graph[Primitive], policy: Policy) -> Graph[Primitive]:
    groups = _groups(graph, policy)
    _absorb_prologues(graph, groups, policy)
    nodes = (node for group in reversed(groups.values()) for node in _nodes_of(group, policy))
    return replace(graph, nodes=tuple(nodes))

"""Lets attention append a token's keys and values to its caches, which saves decoding a launch.

Every block makes all the updates before it reads the caches. They store the same bytes, so none
need wait for another.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.attention import run_attention
from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.maps import chains_of, declare_parts, fits_one_launch, is_alias
from nnapi_shim.graph import Graph, Node, Origin
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.attention import Attention
from nnapi_shim.primitives.movement import DynamicUpdateSlice
from nnapi_shim.primitives.region import Fused, Nodes, Region

_MAX_ELEMENTS = 1024  # One block stores so many sooner than a launch starts.


class UpdatingAttention(Fused):
    """Updates, any aliases that follow them, and attention that reads them as its caches alone."""

    nodes: Nodes

    def inner_nodes(self) -> Nodes:
        return self.nodes


def fuse_cache_updates(graph: Graph[Primitive]) -> Graph[Primitive]:
    nodes: list[Node[Any]] = []
    for node in graph.nodes:
        nodes.append(node)
        if (anchor := Region.of(node).anchor) and isinstance(anchor.op, Attention):
            first = len(nodes) - 2
            while first > 0 and is_alias(nodes[first]):
                first -= 1
            if first >= 0 and _can_fuse(nodes[first:], anchor):
                nodes[first:] = [_fused(tuple(nodes[first:]))]
    return replace(graph, nodes=tuple(nodes))


def _can_fuse(nodes: list[Node[Any]], anchor: Node[Any]) -> bool:
    (updates, *aliases, attention), chains = nodes, chains_of(nodes[0])
    if not chains or not all(isinstance(chain[-1].op, DynamicUpdateSlice) for chain in chains):
        return False
    if updates.op.may_fail(updates) or attention.op.may_fail(attention):
        return False
    written = {y for node in (updates, *aliases) for y in node.outputs}
    reads = [sum(x in written for x in each) for each in (attention.inputs, anchor.inputs[1:3])]
    inlined = [*(node for chain in chains for node in chain), *Region.of(attention).inner_nodes()]
    elements = sum(chain[-1].inputs[1].size for chain in chains)
    return reads[0] == reads[1] > 0 and elements <= _MAX_ELEMENTS and fits_one_launch(inlined)


def _fused(nodes: Nodes) -> Node[Any]:
    outputs = tuple(y for node in nodes for y in node.outputs)
    inputs = tuple(x for node in nodes for x in node.inputs if x not in outputs)
    return Node(UpdatingAttention(nodes), inputs, outputs, Origin.union(n.origin for n in nodes))


@emits(UpdatingAttention)
def _updating_attention(emit: Emitter, node: Node[UpdatingAttention]) -> None:
    updates, *aliases, last = node.op.nodes
    chains, region = chains_of(updates), Region.of(last)
    assert region.anchor is not None
    inlined = *region.inlined, *(each for chain in chains for each in chain)
    access = Access(emit, inlined, {region.anchor.output: last.output}, aliased=updates.outputs)
    parts = declare_parts(emit, access, chains)
    for alias in aliases:
        emit.node(alias.op, alias.inputs, alias.outputs)
    run_attention(emit, region.anchor, access, parts.defines)

"""A norm whose result must be stored, as for a residual, in the launch of a `Dense` of its rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.dense.product import Dense, launch
from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.maps import fits_one_launch
from nnapi_shim.graph import Graph, Node, Origin, Tensor
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.reduction import Norm
from nnapi_shim.primitives.region import Fused, Nodes, Region


class DenseBesideNorm(Fused):
    """Two anchors, or their regions. The norms differ at most in their gains and shifts."""

    dense: Node[Any]
    norm: Node[Any]

    def inner_nodes(self) -> Nodes:
        return self.dense, self.norm


def _anchor(node: Node[Any]) -> Node[Any]:
    return Region.of(node).anchor or node


def _work_of(anchor: Node[Any]) -> tuple[Norm, Tensor, int]:
    """What a norm's deviations depend on."""
    norm = anchor.op if isinstance(anchor.op, Norm) else anchor.op.norm
    return norm, anchor.inputs[0], anchor.inputs[1].size


def join_stored_norms(graph: Graph[Primitive]) -> Graph[Primitive]:
    """A norm goes to the first such launch, unless that comes too late for one of its readers."""
    hosts: dict[tuple[Norm, Tensor, int], int] = {}
    first_reads: dict[Tensor, int] = {}
    for place, node in enumerate(graph.nodes):
        if isinstance((anchor := _anchor(node)).op, Dense) and anchor.op.norm:
            hosts.setdefault(_work_of(anchor), place)
        for x in node.inputs:
            first_reads.setdefault(x, place)
    if not hosts:
        return graph
    nodes: dict[int, Node[Any]] = dict(enumerate(graph.nodes))
    for own, node in enumerate(graph.nodes):
        anchor = _anchor(node)
        if not isinstance(anchor.op, Norm) or node.variable_inputs != anchor.inputs[:1]:
            continue
        place = hosts.pop(_work_of(anchor), len(graph.nodes))
        if place < first_reads.get(node.output, len(graph.nodes)):
            host = nodes[place]
            if fits_one_launch(Region.of(host).inlined + Region.of(node).inlined):
                ends = host.inputs + node.inputs, host.outputs + node.outputs
                origin = Origin.union([host.origin, node.origin])
                nodes[place] = Node(DenseBesideNorm(host, node), *ends, origin)
                del nodes[own]
    return replace(graph, nodes=tuple(nodes.values()))


@emits(DenseBesideNorm)
def _dense_beside_norm(emit: Emitter, node: Node[DenseBesideNorm]) -> None:
    dense, norm = parts = node.op.inner_nodes()
    results = {_anchor(part).output: part.output for part in parts}
    access = Access(emit, Region.of(dense).inlined + Region.of(norm).inlined, results)
    launch(emit, _anchor(dense), access, _anchor(norm))

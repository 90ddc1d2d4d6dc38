"""Rewrites of the canonical graph that suit every device."""

from nnapi_shim.graph import Graph
from nnapi_shim.graph.canonical import Primitive
from nnapi_shim.graph.rewrite import remove_dead_nodes

PASSES = (remove_dead_nodes,)


def optimize(graph: Graph[Primitive]) -> Graph[Primitive]:
    for rewrite in PASSES:
        graph = rewrite(graph)
    return graph

"""The GPU's own passes over a canonical graph, such as fusions, which the families register."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

from nnapi_shim._families import Registry
from nnapi_shim.devices.cuda.target import Target
from nnapi_shim.graph import Graph, Node
from nnapi_shim.primitives import Primitive

Rewrite = Callable[[Graph[Primitive], Target], Graph[Primitive]]

_REWRITES: Registry[tuple[int, str, str], Rewrite] = Registry("nnapi_shim.devices.cuda")


class Fused(Primitive):
    """The base of a primitive that does the work of several nodes, which a profile adds up."""

    nodes: tuple[Node[Any], ...] = field(repr=False)

    def inner_nodes(self) -> Sequence[Node[Primitive]]:
        return self.nodes


def rewrites(order: int) -> Callable[[Rewrite], Rewrite]:
    """Registers a pass. Those of a lower order run first, and equals by their modules' names."""

    def register(function: Rewrite) -> Rewrite:
        _REWRITES.declare((order, function.__module__, function.__name__), function)
        return function

    return register


def rewritten(graph: Graph[Primitive], target: Target) -> Graph[Primitive]:
    for key in sorted(_REWRITES):
        graph = _REWRITES[key](graph, target)
    return graph

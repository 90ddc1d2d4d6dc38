"""Primitives that hold graphs. All their shapes are fixed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field

from nnapi_shim.graph import Node
from nnapi_shim.graph.graph import Graph
from nnapi_shim.primitives.base import Primitive, Work


class If(Primitive):
    """(condition, *arguments) -> the outputs of one branch."""

    then: Graph[Primitive] = field(repr=False)
    otherwise: Graph[Primitive] = field(repr=False)

    def may_fail(self, node: Node[If]) -> bool:
        return True

    def work(self, node: Node[If]) -> Work:
        return Work()  # It depends on data.


class While(Primitive):
    """(*arguments) -> the first arguments, which the body's outputs replace on each iteration."""

    condition: Graph[Primitive] = field(repr=False)
    body: Graph[Primitive] = field(repr=False)

    def may_fail(self, node: Node[While]) -> bool:
        return True

    def work(self, node: Node[While]) -> Work:
        return Work()  # It depends on data.


class Composite(Primitive):
    """(*arguments) -> the body's outputs. `passes.composites` leaves none for a device."""

    name: str
    attributes: Mapping[str, object] = field(hash=False)
    body: Graph[Primitive] = field(repr=False)

    def inner_nodes(self) -> Sequence[Node[Primitive]]:
        return self.body.nodes

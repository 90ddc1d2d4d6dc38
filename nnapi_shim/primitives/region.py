"""The one form of a fused node."""

from __future__ import annotations

from typing import Any

from nnapi_shim.graph import Node, Origin
from nnapi_shim.primitives.base import Primitive

Nodes = tuple[Node[Any], ...]


class Region(Primitive):
    """Nodes that run as one: an anchor with a prologue and an epilogue, or an epilogue alone.

    The prologue computes inputs of the anchor. The epilogue is all the rest, and its last node
    gives the result. No other tensor of theirs is read from outside. The region's inputs are what
    they read from outside, once for each time that they do.
    """

    prologue: Nodes
    anchor: Node[Any] | None
    epilogue: Nodes

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(str(node.op) for node in self.inner_nodes())})"

    def inner_nodes(self) -> Nodes:
        return (*self.prologue, *([self.anchor] if self.anchor else ()), *self.epilogue)

    def as_node(self) -> Node[Any]:
        nodes = self.inner_nodes()
        inner = {y for node in nodes for y in node.outputs}
        inputs = tuple(x for node in nodes for x in node.inputs if x not in inner)
        return Node(self, inputs, nodes[-1].outputs, Origin.union(node.origin for node in nodes))

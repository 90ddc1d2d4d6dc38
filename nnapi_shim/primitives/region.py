"""The one form of a fused node."""

from __future__ import annotations

from typing import Any

from nnapi_shim.graph import Array, Graph, Node, Origin
from nnapi_shim.primitives.base import Primitive
from nnapi_shim.primitives.interpreter import interpret
from nnapi_shim.primitives.type_rules import Inputs, Types, require

Nodes = tuple[Node[Any], ...]


class Fused(Primitive):
    """Stands for its inner nodes, and is shown as them."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(str(node.op) for node in self.inner_nodes())})"


class Region(Fused):
    """Nodes that run as one: an anchor with a prologue and an epilogue, or an epilogue alone.

    The prologue computes inputs of the anchor. The epilogue is all the rest, and its last node
    gives the result. No other tensor of theirs is read from outside. The region's inputs are what
    they read from outside, once for each time that they do.
    """

    prologue: Nodes
    anchor: Node[Any] | None
    epilogue: Nodes

    @staticmethod
    def of(node: Node[Any]) -> Region:
        """A node that is no region counts as an anchor by itself."""
        return node.op if isinstance(node.op, Region) else Region((), node, ())

    @property
    def inlined(self) -> Nodes:
        """All but the anchor."""
        return self.prologue + self.epilogue

    def infer(self, inputs: Inputs, like: Types) -> Types:
        own = self.as_node()
        require([x.type for x in inputs] == [x.type for x in own.inputs], "its nodes read others")
        return super().infer(inputs, [y.type for y in own.outputs])

    def reference(self, node: Node[Primitive]) -> list[Array]:
        own = self.as_node()
        graph = Graph(self.inner_nodes(), own.inputs, own.outputs)
        return [y.array for y in interpret(graph, node.inputs)]

    def inner_nodes(self) -> Nodes:
        return (*self.prologue, *([self.anchor] if self.anchor else ()), *self.epilogue)

    def as_node(self) -> Node[Any]:
        nodes = self.inner_nodes()
        inner = {y for node in nodes for y in node.outputs}
        inputs = tuple([x for node in nodes for x in node.inputs if x not in inner])
        return Node(self, inputs, nodes[-1].outputs, Origin.union(node.origin for node in nodes))

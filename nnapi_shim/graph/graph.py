"""Nodes and graphs.

A source graph holds NNAPI operations as the caller wrote them, and a canonical graph the
primitives that they are lowered to. The two differ only in what a node's `op` is.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import chain, repeat
from operator import attrgetter
from types import UnionType
from typing import Generic, TypeVar

from nnapi_shim._record import Record
from nnapi_shim.graph.origin import NO_ORIGIN, Origin
from nnapi_shim.graph.tensor import Tensor

Op_co = TypeVar("Op_co", covariant=True)


class Node(Record, Generic[Op_co], eq=False):
    op: Op_co
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    origin: Origin = NO_ORIGIN

    def __post_init__(self) -> None:
        if len(self.outputs) == 1:
            self.output: Tensor = self.outputs[0]

    def reading(self, inputs: tuple[Tensor, ...]) -> Node[Op_co]:
        """The same node with other inputs."""
        return self if inputs == self.inputs else Node(self.op, inputs, self.outputs, self.origin)

    @property
    def variable_inputs(self) -> tuple[Tensor, ...]:
        """Each input once that is neither constant nor omitted."""
        return tuple(dict.fromkeys(x for x in self.inputs if not (x.is_constant or x.omitted)))


class Graph(Record, Generic[Op_co], eq=False):
    """Nodes in an order they can run in. Each tensor is written once."""

    nodes: tuple[Node[Op_co], ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    def has(self, kind: type | UnionType) -> bool:
        """Whether any `op` is of this class. A pass that has nothing to do should cost nothing."""
        return any(map(isinstance, map(attrgetter("op"), self.nodes), repeat(kind)))

    def producers(self) -> dict[Tensor, Node[Op_co]]:
        return {tensor: node for node in self.nodes for tensor in node.outputs}

    def consumers(self) -> defaultdict[Tensor, list[Node[Op_co]]]:
        """The nodes that read each tensor, once for each time they do."""
        readers: defaultdict[Tensor, list[Node[Op_co]]] = defaultdict(list)
        for node in self.nodes:
            for tensor in node.inputs:
                readers[tensor].append(node)
        return readers

    def reads(self) -> Counter[Tensor]:
        """How often each tensor is read. Being an output counts as once."""
        return Counter(chain(self.outputs, *[node.inputs for node in self.nodes]))

    def sole_consumers(self) -> dict[Tensor, Node[Op_co]]:
        """The reader of each tensor that is read just once and is no output: what may be fused."""
        reads = self.reads()
        return {x: node for node in self.nodes for x in node.inputs if reads[x] == 1}

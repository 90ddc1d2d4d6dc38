"""Computes once what a graph computes twice. Converters repeat a norm for each of its readers."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.graph.tensor import SMALL_BYTES
from nnapi_shim.primitives import Primitive

_MAX_COMPARED_BYTES = 16 * SMALL_BYTES  # Comparing weights would mean hashing them all.
_MAX_CANDIDATES = 8  # Keeps the time in proportion to the graph.


def _identity(x: Tensor) -> Hashable:
    return x.key if x.is_constant and x.type.nbytes <= _MAX_COMPARED_BYTES else x


def merge_duplicates(graph: Graph[Primitive]) -> Graph[Primitive]:
    """The graph's outputs stay apart."""
    outputs, nodes = set(graph.outputs), list[Node[Any]]()
    places: dict[Hashable, list[int]] = {}  # In `nodes`, by what they do to which variables.
    first: dict[Tensor, Tensor] = {}
    for given in graph.nodes:
        node = given.reading(tuple(first.get(x, x) for x in given.inputs))
        alike = places.setdefault((node.op, node.variable_inputs), [])
        place = next((i for i in alike[-_MAX_CANDIDATES:] if _agree(nodes[i], node)), None)
        if place is None or not outputs.isdisjoint(node.outputs):
            alike.append(len(nodes))
            nodes.append(node)
        else:
            first.update(zip(node.outputs, nodes[place].outputs, strict=True))
    return replace(graph, nodes=tuple(nodes))


def _agree(a: Node[Any], b: Node[Any]) -> bool:
    if [x.type for x in a.inputs + a.outputs] != [x.type for x in b.inputs + b.outputs]:
        return False
    pairs = zip(a.inputs, b.inputs, strict=True)
    return all(x is y or _identity(x) == _identity(y) for x, y in pairs)

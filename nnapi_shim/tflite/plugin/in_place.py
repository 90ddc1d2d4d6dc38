"""Keeping a cache's old values until they have been read.

A caller may give one buffer for a cache's input and output. The host does not know, and may run the
partition that updates it before a node that the file has first, and that reads it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from nnapi_shim._record import NamedTuple
from nnapi_shim.tflite.model.graph import Node, Tensor, free_tensors
from nnapi_shim.tflite.model.variables import arguments_of
from nnapi_shim.tflite.plugin.partition import Partition


class _Version(NamedTuple):
    cache: Tensor  # An input of the subgraph.
    is_updated: bool


def hazards(
    nodes: Sequence[Node], partitions: Sequence[Partition], outputs: Collection[Tensor]
) -> set[Node]:
    """The nodes that the host must keep, for each such reader and update to stay in order."""
    places = {node: place for place, part in enumerate(partitions) for node in part.nodes}
    producers = {tensor: node for node in nodes for tensor in node.outputs}
    output_shapes = {tensor.shape for tensor in outputs}
    inputs = {x: _Version(x, False) for x in free_tensors(nodes) if x.shape in output_shapes}
    versions = _versions(nodes, inputs)
    caches = {y: versions[y].cache for y in outputs if y in versions and versions[y].is_updated}
    readers: dict[Tensor, list[Node]] = defaultdict(list)
    found: set[Node] = set()
    for node in nodes:
        for cache in (caches[y] for y in node.outputs if y in caches):
            place = places.get(node, -1)
            late = [r for r in readers[cache] if places.get(r, len(partitions)) > place]
            if late and (late := [*{*late} - _with_ancestors([node], producers)]):
                found |= _with_ancestors([node, *late], producers)
        for tensor in node.inputs:
            readers[tensor].append(node)
    return found & places.keys()


def _versions(nodes: Sequence[Node], given: dict[Tensor, _Version]) -> dict[Tensor, _Version]:
    """Follows caches through updates and reshapes, in the bodies that nodes call too."""
    found = dict(given)
    for node in nodes:
        for body in node.bodies[1:] if node.name == "WHILE" else node.bodies:
            arguments = zip(body.inputs, arguments_of(node), strict=False)
            if bound := {inner: found[x] for inner, x in arguments if inner and x in found}:
                inside = _versions(body.nodes, bound)
                results = zip(body.outputs, node.outputs, strict=False)
                for y, version in ((y, inside[inner]) for inner, y in results if inner in inside):
                    found[y] = version if version.is_updated else found.get(y, version)
        if node.inputs and (old := found.get(node.inputs[0])):
            if node.name in ("DYNAMIC_UPDATE_SLICE", "STABLEHLO_SCATTER"):
                found |= dict.fromkeys(node.outputs, old._replace(is_updated=True))
            elif node.name in ("RESHAPE", "SQUEEZE", "EXPAND_DIMS"):
                found |= dict.fromkeys(node.outputs, old)
    return found


def _with_ancestors(nodes: list[Node], producers: dict[Tensor, Node]) -> set[Node]:
    found, pending = set(nodes), list(nodes)
    while pending:
        new = {producers[t] for t in pending.pop().inputs if t in producers} - found
        found |= new
        pending += new
    return found

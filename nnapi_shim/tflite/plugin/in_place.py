"""Keeping a cache's old values until they have been read.

A caller may give one buffer for a cache's input and output. The host does not know, and may run the
partition that updates it before a node that the file has first, and that reads it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from nnapi_shim.tflite.model.graph import Node, Tensor
from nnapi_shim.tflite.plugin.partition import Partition


def hazards(
    nodes: Sequence[Node], partitions: Sequence[Partition], outputs: Collection[Tensor]
) -> set[Node]:
    """The nodes that the host must keep, for each such reader and update to stay in order."""
    places = {node: place for place, part in enumerate(partitions) for node in part.nodes}
    producers = {tensor: node for node in nodes for tensor in node.outputs}
    output_shapes = {tensor.shape for tensor in outputs}
    readers: dict[Tensor, list[Node]] = defaultdict(list)
    found: set[Node] = set()
    for node in nodes:
        if node.name == "DYNAMIC_UPDATE_SLICE" and node.inputs:
            cache = node.inputs[0]
            if not (cache in producers or cache.is_constant) and cache.shape in output_shapes:
                place = places.get(node, -1)
                late = [r for r in readers[cache] if places.get(r, len(partitions)) > place]
                if late and (late := [*{*late} - _with_ancestors([node], producers)]):
                    found |= _with_ancestors([node, *late], producers)
        for tensor in node.inputs:
            readers[tensor].append(node)
    return found & places.keys()


def _with_ancestors(nodes: list[Node], producers: dict[Tensor, Node]) -> set[Node]:
    found, pending = set(nodes), list(nodes)
    while pending:
        new = {producers[t] for t in pending.pop().inputs if t in producers} - found
        found |= new
        pending += new
    return found

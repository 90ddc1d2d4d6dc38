"""RELU and its kin become part of the operation before them."""

from dataclasses import replace
from typing import Any

from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.graph.rewrite import fuse_pairs
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.elementwise import Clip
from nnapi_shim.primitives.storage import Reshape


def hoist_clips(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Moves a Clip above the Reshape before it, as after a dense layer, to meet its producer."""
    readers = graph.sole_consumers()
    moved: set[Node[Primitive]] = set()
    nodes = []
    for node in graph.nodes:
        clip = readers.get(node.output) if isinstance(node.op, Reshape) else None
        if clip is not None and isinstance(clip.op, Clip):
            (source,) = node.inputs
            if source.type == node.output.type.with_shape(source.shape):
                clipped = Tensor(source.type)
                nodes.append(replace(clip, inputs=(source,), outputs=(clipped,)))
                node = replace(node, inputs=(clipped,), outputs=clip.outputs)
                moved.add(clip)
        if node not in moved:
            nodes.append(node)
    return Graph(tuple(nodes), graph.inputs, graph.outputs)


def fuse_clips(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Folds a Clip into a producer that has a clamp of its own."""

    def fuse(producer: Node[Any], consumer: Node[Any]) -> Node[Any] | None:
        op = producer.op.then_clamp(consumer.op.clamp) if isinstance(consumer.op, Clip) else None
        return None if op is None else Node(op, producer.inputs, consumer.outputs)

    return fuse_pairs(graph, fuse)

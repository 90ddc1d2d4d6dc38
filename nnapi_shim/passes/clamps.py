"""RELU and its kin become part of the operation before them."""

from nnapi_shim.graph import Element, Graph, Node
from nnapi_shim.graph.rewrite import fuse_pairs
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.elementwise import Clip


def fuse_clips(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Folds a Clip into a producer that has a clamp of its own."""

    def fuse(producer: Node[Primitive], consumer: Node[Primitive]) -> Node[Primitive] | None:
        if not isinstance(consumer.op, Clip) or producer.output.element is Element.INT32:
            return None  # A product leaves its int32 sums as they are.
        op = producer.op.then_clamp(consumer.op.clamp)
        return None if op is None else Node(op, producer.inputs, consumer.outputs)

    return fuse_pairs(graph, fuse) if graph.has(Clip) else graph

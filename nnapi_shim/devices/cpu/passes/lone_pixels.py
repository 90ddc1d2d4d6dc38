"""Depthwise layers that make one pixel of a whole int8 image, as those of streaming models do."""

from typing import Any

from nnapi_shim.graph import Element, Graph, Node
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives import Primitive, Work
from nnapi_shim.primitives.convolution import DepthwiseConv


class DepthwisePixel(Primitive):
    """A DepthwiseConv whose filter has the shape of an image. It joins no block."""

    clamp: Clamp

    def work(self, node: Node[Any]) -> Work:
        return super().work(node).with_macs(node.inputs[1], node.inputs[0].size)


def find_lone_pixels(graph: Graph[Primitive]) -> Graph[Primitive]:
    return replace_nodes(graph, lambda node: [_found(node)]) if graph.has(DepthwiseConv) else graph


def _found(node: Node[Any]) -> Node[Any]:
    if not isinstance(op := node.op, DepthwiseConv):
        return node
    (image, weights, bias), y = node.inputs, node.output
    if not (image.shape[1:] == weights.shape[1:] and y.shape[1:3] == (1, 1)):
        return node
    is_plain = all(w.dilation == 1 and not w.before for w in (op.rows, op.columns))
    are_bytes = image.element is weights.element is y.element is Element.INT8
    if not (is_plain and are_bytes) or weights.type.zero_point or bias.omitted:
        return node
    return Node(DepthwisePixel(op.clamp), node.inputs, node.outputs, node.origin)

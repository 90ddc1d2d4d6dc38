"""Dense layers that read the same rows become one product, whose result has theirs side by side."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nnapi_shim.graph import Graph, Node, Origin, Tensor
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.graph.tensor import concatenated
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import has_weights
from nnapi_shim.primitives.reduction import Softmax
from nnapi_shim.primitives.storage import Reshape, StridedCopy


def replace_siblings(
    graph: Graph[Primitive], products: Mapping[Node[Any], Sequence[Node[Any]]]
) -> Graph[Primitive]:
    """Each product takes the place of its layers. That of a lone layer gives its very output."""
    replacements: dict[Node[Any], list[Node[Any]]] = {}
    for product, layers in products.items():
        slices = _slices(product.output, layers) if layers[1:] else ()
        replacements |= {layer: [] for layer in layers} | {layers[0]: [product, *slices]}
    return replace_nodes(graph, lambda node: replacements.get(node, [node]))


def _slices(whole: Tensor, layers: Sequence[Node[Any]]) -> Iterator[Node[Any]]:
    start, strides = 0, contiguous_strides(whole.shape)
    for layer in layers:
        part = whole.with_shape((*whole.shape[:-1], layer.output.shape[-1]))
        yield Node(StridedCopy(strides, start), (whole,), (part,), layer.origin)
        yield Node(Reshape(), (part,), layer.outputs, layer.origin)
        start += part.shape[-1]


def join_projections(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Joins the float weights of queries, keys and values, since `gemm.cu` takes one matrix."""
    if not graph.has(Softmax):
        return graph
    readers = graph.sole_consumers()

    def is_moved(y: Tensor) -> bool:
        """Then it has no epilogue to lose."""
        while (reader := readers.get(y)) and isinstance(reader.op, Reshape):
            y = reader.output
        return reader is not None and isinstance(reader.op, StridedCopy)

    siblings: dict[Hashable, list[Node[Any]]] = defaultdict(list)
    for node in filter(_is_float_layer, graph.nodes):
        siblings[node.op, node.inputs[0]].append(node)
    groups = (each for each in siblings.values() if sum(is_moved(n.output) for n in each) > 1)
    return replace_siblings(graph, {_joined(layers): layers for layers in groups})


def _is_float_layer(node: Node[Any]) -> bool:
    if not has_weights(node) or not node.output.size:
        return False
    _, weights, bias = node.inputs
    return weights.dtype == np.float32 and (bias.is_constant or bias.omitted)


def _joined(layers: Sequence[Node[Any]]) -> Node[Any]:
    first, sizes = layers[0], [layer.output.shape[-1] for layer in layers]
    biases = [
        Tensor.of(np.zeros(size, np.float32)) if layer.inputs[2].omitted else layer.inputs[2]
        for layer, size in zip(layers, sizes, strict=True)
    ]
    weights = concatenated(0 if first.op.transpose_b else 1, [each.inputs[1] for each in layers])
    whole = first.output.with_shape((*first.output.shape[:-1], sum(sizes)))
    origin = Origin.union(layer.origin for layer in layers)
    return Node(first.op, (first.inputs[0], weights, concatenated(0, biases)), (whole,), origin)

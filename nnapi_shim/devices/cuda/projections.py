"""Makes one product of the float layers that project a tensor to queries, keys and values.

Each result is then a slice of the whole, which attention reads where it lies.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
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


def join_projections(graph: Graph[Primitive]) -> Graph[Primitive]:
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
    replacements: dict[Node[Any], list[Node[Any]]] = {}
    for layers in siblings.values():
        if sum(is_moved(layer.output) for layer in layers) > 1:
            replacements |= {layer: [] for layer in layers}
            replacements[layers[0]] = list(_joined(layers))
    return replace_nodes(graph, lambda node: replacements.get(node, [node]))


def _is_float_layer(node: Node[Any]) -> bool:
    if not has_weights(node) or not node.output.size:
        return False
    _, weights, bias = node.inputs
    return weights.dtype == np.float32 and (bias.is_constant or bias.omitted)


def _joined(layers: Sequence[Node[Any]]) -> Iterator[Node[Any]]:
    first, sizes = layers[0], [layer.output.shape[-1] for layer in layers]
    biases = [
        Tensor.of(np.zeros(size, np.float32)) if layer.inputs[2].omitted else layer.inputs[2]
        for layer, size in zip(layers, sizes, strict=True)
    ]
    weights = concatenated(0 if first.op.transpose_b else 1, [each.inputs[1] for each in layers])
    whole = first.output.with_shape((*first.output.shape[:-1], sum(sizes)))
    origin = Origin.union(layer.origin for layer in layers)
    yield Node(first.op, (first.inputs[0], weights, concatenated(0, biases)), (whole,), origin)
    for place, layer in enumerate(layers):
        part = StridedCopy(contiguous_strides(whole.shape), sum(sizes[:place]))
        yield Node(part, (whole,), layer.outputs, layer.origin)

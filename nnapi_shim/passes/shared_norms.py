"""Normalises a tensor once where converters leave two norms of it.

They fold a norm's gain and shift into each dense layer that has a bias. Its other readers, such as
a residual sum or the projection of the keys, still want them applied.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nnapi_shim._enums import BinaryFunction
from nnapi_shim.graph import Array, Graph, Node, Tensor, derive
from nnapi_shim.graph.rewrite import remove_dead_nodes, replace_nodes
from nnapi_shim.numerics.quantization import stored_form
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import has_weights
from nnapi_shim.primitives.elementwise import Binary
from nnapi_shim.primitives.reduction import Norm


def share_norms(graph: Graph[Primitive]) -> Graph[Primitive]:
    norms = [node for node in graph.nodes if _has_constant_scaling(node)]
    plain = {_work(node): node for node in norms if _is_plain(node)}
    twins = {node: twin for node in norms if (twin := plain.get(_work(node), node)) is not node}
    if not twins:
        return graph
    readers, replacements = graph.consumers(), dict[Node[Any], list[Node[Any]]]()
    for norm, twin in twins.items():
        uses = readers[norm.output]
        layers = list(filter(_can_take_scaling, uses))
        # For any other reader, scaling would be a step of its own.
        if all(node in layers or isinstance(node.op, Binary) for node in uses):
            replacements[norm] = [twin, *_scaled(twin.output, norm)]  # The twin may be later.
            replacements |= {node: [_with_scaling(node, twin.output, norm)] for node in layers}
    graph = replace_nodes(graph, lambda node: replacements.get(node, [node]))
    return remove_dead_nodes(replace(graph, nodes=tuple(dict.fromkeys(graph.nodes))))


def _has_constant_scaling(node: Node[Any]) -> bool:
    if not isinstance(node.op, Norm):
        return False
    return all(x.is_constant and x.shape == node.output.shape[-1:] for x in node.inputs[1:])


def _is_plain(norm: Node[Any]) -> bool:
    _, gain, shift = norm.inputs
    return bool(np.all(gain.array == 1) and not shift.array.any())


def _work(norm: Node[Any]) -> tuple[object, ...]:
    return norm.op, norm.inputs[0], norm.output.type


def _scaled(x: Tensor, norm: Node[Any]) -> Iterator[Node[Any]]:
    (_, gain, shift), product = norm.inputs, x.with_shape(x.shape)
    yield Node(Binary(BinaryFunction.MUL), (x, gain), (product,), norm.origin)
    yield Node(Binary(BinaryFunction.ADD), (product, shift), norm.outputs, norm.origin)


def _can_take_scaling(node: Node[Any]) -> bool:
    if not has_weights(node) or stored_form(node.inputs[1]).dtype != np.float32:
        return False
    return node.inputs[2].is_constant or node.inputs[2].omitted


def _with_scaling(layer: Node[Any], x: Tensor, norm: Node[Any]) -> Node[Any]:
    (_, weights, bias), (_, gain, shift) = layer.inputs, norm.inputs
    axes, outputs = "nk" if layer.op.transpose_b else "kn", layer.output.shape[-1:]
    scaled = derive(weights.type, _scaled_weights, weights, axes, gain)
    shifted = derive(shift.type.with_shape(outputs), _shifted_bias, weights, axes, shift, bias)
    return layer.reading((x, scaled, shifted))


def _scaled_weights(weights: Tensor, axes: str, gain: Tensor) -> Array:
    return np.asarray(np.einsum(f"{axes},k->{axes}", weights.array, gain.array))


def _shifted_bias(weights: Tensor, axes: str, shift: Tensor, bias: Tensor) -> Array:
    sums = np.einsum(f"{axes},k->n", weights.array, shift.array, dtype=np.float64)
    return np.asarray(sums if bias.omitted else sums + bias.array, np.float32)

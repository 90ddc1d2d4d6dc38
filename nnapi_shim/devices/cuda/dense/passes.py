"""Makes `Dense` nodes of dense layers, with their siblings and the norm before them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim.devices.cuda.dense.formats import Format, Method
from nnapi_shim.devices.cuda.dense.product import MAX_MATRICES, Dense
from nnapi_shim.devices.cuda.dense.tiles import FEW_ROWS, cycles, quickest
from nnapi_shim.devices.cuda.siblings import replace_siblings
from nnapi_shim.devices.cuda.target import Gpu, GpuTarget
from nnapi_shim.graph import (
    ABSENT,
    Array,
    Element,
    Graph,
    Node,
    Origin,
    PerAxis,
    PerBlock,
    Tensor,
    TensorType,
    derive,
)
from nnapi_shim.graph.rewrite import remove_dead_nodes
from nnapi_shim.numerics.quantization import converted, stored_form
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul, has_weights, is_dynamic_range
from nnapi_shim.primitives.reduction import Norm
from nnapi_shim.primitives.storage import Convert, Reshape

# With more rows a launch costs little beside its work, and a layer's own epilogue is worth more.
_MAX_SHARED_ROWS = 256
_MAX_STREAMING_ROWS = 32  # For so few, fetching the weights takes most of the time.
_MACS_FOR_LARGE_TILES = 400e6
_NORM_CYCLES = 2500  # As a launch of its own.


class _Layer(NamedTuple):
    node: Node[Any]
    op: Dense
    weights: Tensor

    @property
    def rows(self) -> int:
        return self.node.output.size // self.weights.shape[0]


def gather_dense_layers(graph: Graph[Primitive], target: GpuTarget) -> Graph[Primitive]:
    if not graph.has(MatMul):
        return graph
    producers = graph.producers()
    sources: dict[Tensor, Tensor] = {}  # What each result of reshapes is the bytes of.
    siblings: dict[tuple[Tensor, Hashable], list[_Layer]] = defaultdict(list)
    for node in graph.nodes:
        x = sources.get(node.inputs[0], node.inputs[0]) if node.inputs else ABSENT
        if isinstance(node.op, Reshape) and x.element is node.output.element:
            sources[node.output] = x
        elif layer := _layer_of(node, producers.get(x), target):
            kind = (layer.op, layer.rows) if layer.rows <= _MAX_SHARED_ROWS else node
            siblings[x, kind].append(layer)

    products: dict[Node[Any], list[Node[Any]]] = {}
    for (x, _), layers in siblings.items():
        for first in range(0, len(layers), MAX_MATRICES):
            group = layers[first : first + MAX_MATRICES]
            dense = _joined(x, group)
            if x in producers:
                dense = _with_norm(dense, producers[x], target.gpu)
            products[dense] = [layer.node for layer in group]
    return remove_dead_nodes(replace_siblings(graph, products)) if products else graph


def _layer_of(node: Node[Any], producer: Node[Any] | None, target: GpuTarget) -> _Layer | None:
    if not has_weights(node) or not node.output.type.is_float or not node.inputs[1].size:
        return None
    if not (node.inputs[2].omitted or node.inputs[2].is_constant):
        return None
    weights = stored_form(node.inputs[1])
    if weights.element is Element.FLOAT32 and target.relaxed:
        weights = converted(weights, TensorType(Element.FLOAT16, weights.shape))
    if not node.op.transpose_b:
        if weights.element.bits < 8 or isinstance(weights.type.quantization, PerBlock):
            return None
        weights = _transposed(weights)
    if (format := Format.of(weights)) is None:
        return None
    method = format.method(
        is_relaxed=target.relaxed,
        is_dynamic_range=is_dynamic_range(node),
        has_half_rows=_were_halves(producer),
    )
    if not _is_quicker(node, format, method):
        return None
    return _Layer(node, Dense(format, method, node.op.clamp), weights)


def _were_halves(producer: Node[Any] | None) -> bool:
    if producer is None or not isinstance(producer.op, Convert):
        return False
    return producer.inputs[0].element is Element.FLOAT16


def _is_quicker(node: Node[MatMul], format: Format, method: Method) -> bool:
    """Than `gemm.cu`, whose tiles are larger, but which takes only floats, or bytes by bytes."""
    _, rows, columns, depth = node.op.sizes(node)
    is_large = rows > _MAX_STREAMING_ROWS and rows * columns * depth >= _MACS_FOR_LARGE_TILES
    if method is Method.FMA:
        return rows <= FEW_ROWS
    if format.element is Element.INT8 and is_dynamic_range(node):
        return not is_large
    if method is not Method.HALF:  # It would multiply in float32.
        return True
    if format.element.is_float:
        return rows <= _MAX_STREAMING_ROWS
    return rows <= _MAX_SHARED_ROWS or not is_large  # The rows must also repay the widening.


def _transposed(weights: Tensor) -> Tensor:
    scales = weights.type.quantization
    if isinstance(scales, PerAxis):
        scales = PerAxis(1 - scales.axis, scales.scales)
    return derive(TensorType(weights.element, weights.shape[::-1], scales), _swap_axes, weights)


def _swap_axes(weights: Tensor) -> Array:
    return np.ascontiguousarray(weights.array.T)


def _joined(x: Tensor, layers: Sequence[_Layer]) -> Node[Any]:
    first, columns = layers[0], sum(layer.weights.shape[0] for layer in layers)
    y = first.node.output
    operands = (each for layer in layers for each in (layer.weights, layer.node.inputs[2]))
    return Node(
        first.op,
        (x, ABSENT, ABSENT, *operands),
        (y.with_shape((first.rows, columns)) if layers[1:] else y,),
        Origin.union(layer.node.origin for layer in layers),
    )


def _with_norm(dense: Node[Any], norm: Node[Any], gpu: Gpu) -> Node[Any]:
    """`dense` with the node that gives its rows, if that is a norm and the two are quicker so."""
    if not isinstance(norm.op, Norm) or not all(each.is_constant for each in norm.inputs[1:]):
        return dense
    product = dense.op.product(dense)
    if norm.inputs[1].size != product.depth or product.rows > _MAX_SHARED_ROWS:
        return dense
    plain, normed = quickest(product, gpu), quickest(product._replace(is_normed=True), gpu)
    if not (plain and normed) or cycles(normed, gpu) > cycles(plain, gpu) + _NORM_CYCLES:
        return dense
    op, origin = replace(dense.op, norm=norm.op), Origin.union([norm.origin, dense.origin])
    return Node(op, (*norm.inputs, *dense.inputs[3:]), dense.outputs, origin)

"""Convolutions, dense layers and matrix products."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import Emitter
from nnapi_shim.devices.cuda.filters import depthwise, gemm
from nnapi_shim.devices.cuda.filters.layers import Layer
from nnapi_shim.devices.cuda.fusion import fuses
from nnapi_shim.graph import Graph, Node
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.graph.tensor import ABSENT
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import Conv, DepthwiseConv, MatMul, TransposedConv, is_dense
from nnapi_shim.primitives.movement import Pad

_CHANNEL_UNIT = 4  # Of int8, the fewest that can be copied in the background.
_TAPS_TO_REPAY_PADDING = 25


def pad_thin_images(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Gives an RGB image a fourth channel, lest a large window be gathered element by element."""
    return replace_nodes(graph, lambda n: _with_padded_channels(n) if _is_thin(n) else [n])


def _is_thin(node: Node[Any]) -> bool:
    if not isinstance(node.op, Conv) or node.op.groups > 1 or not node.inputs[1].is_constant:
        return False
    is_large = node.op.rows.size * node.op.columns.size >= _TAPS_TO_REPAY_PADDING
    return is_large and node.inputs[0].shape[-1] == _CHANNEL_UNIT - 1


def _with_padded_channels(node: Node[Any]) -> list[Node[Any]]:
    (image, weights, bias), before, after = node.inputs, (0, 0, 0, 0), (0, 0, 0, 1)
    wide = image.with_shape((*image.shape[:3], _CHANNEL_UNIT))
    taps = np.pad(
        weights.array, np.transpose([before, after]), constant_values=weights.type.zero_point
    )
    return [
        Node(Pad(before, after), (image, ABSENT), (wide,), node.origin),
        replace(node, inputs=(wide, weights.with_value(taps), bias)),
    ]


def _too_far(node: Node[Any]) -> str | None:
    layer = Layer.of(node)
    axes = zip((layer.rows, layer.columns), layer.source[1:3], layer.target[1:3], strict=True)
    reach = max(
        abs(w.before) + w.span + max(inputs, outputs * w.stride) for w, inputs, outputs in axes
    )
    return "its windows reach further than 2**31 pixels" if reach >= 2**31 else None


# A dense layer's prologue would be computed again for each of its many tiles along N.
@fuses(MatMul, reads=lambda node: () if is_dense(node) else (0, 1), declines=_too_far)
@fuses(Conv, DepthwiseConv, TransposedConv, reads=(), declines=_too_far)
def _multiply(emit: Emitter, node: Node[Any], access: Access) -> None:
    layer = Layer.of(node)
    if depthwise.suits(layer):
        depthwise.run(emit, layer, access)
    elif gemm.suits(layer):
        gemm.run(emit, layer, access)
    else:
        _run_directly(emit, layer, access)


def _run_directly(emit: Emitter, layer: Layer, access: Access) -> None:
    access.reader("a", layer.a)
    access.reader("b", layer.b)
    access.writer("y", layer.y)
    defines = {
        **layer.defines(),
        "GROUPS": layer.groups,
        "TRANSPOSED": layer.transposed,
        "B_COLUMN_STRIDE": layer.strides.output,
        "B_DEPTH_STRIDE": layer.strides.depth,
        "B_IMAGE_STRIDE": layer.strides.image,
        **access.defines,
    }
    emit.each(
        "direct_convolution", defines, [*layer.finishing(emit), *access.arguments], layer.y.size
    )

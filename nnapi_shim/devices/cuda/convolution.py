"""Convolutions, dense layers and matrix products."""

from typing import Any

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import Emitter
from nnapi_shim.devices.cuda.filters import depthwise, gemm
from nnapi_shim.devices.cuda.filters.layers import Layer
from nnapi_shim.devices.cuda.fusion import fuses
from nnapi_shim.graph import Node
from nnapi_shim.graph.canonical.convolution import Conv, DepthwiseConv, MatMul, TransposedConv


def _too_far(node: Node[Any]) -> str | None:
    layer = Layer.of(node)
    axes = zip((layer.rows, layer.columns), layer.source[1:3], layer.target[1:3], strict=True)
    reach = max(
        abs(w.before) + w.span + max(inputs, outputs * w.stride) for w, inputs, outputs in axes
    )
    return "its windows reach further than 2**31 pixels" if reach >= 2**31 else None


@fuses(MatMul, reads=(0, 1), declines=_too_far)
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

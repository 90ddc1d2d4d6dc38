"""Convolutions, dense layers and matrix products."""

import itertools
import math
from dataclasses import replace

from nnapi_shim._ffi import ffi
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.filters import gemm
from nnapi_shim.devices.cpu.filters.blocks import Block, choose_cut, run_block
from nnapi_shim.devices.cpu.filters.images import Image
from nnapi_shim.devices.cpu.filters.layers import FilterStrides, Layer, bounds
from nnapi_shim.devices.cpu.filters.tiling import run_gemms
from nnapi_shim.devices.steps import params
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.graph.canonical import Clamp, Window
from nnapi_shim.graph.canonical.convolution import Conv, DepthwiseConv, MatMul, TransposedConv
from nnapi_shim.ops.quantization import accumulator_scales


def _run_conv(emit: Emitter, layer: Layer, source: Tensor, target: Tensor) -> None:
    batch, size = source.shape[0], None
    if layer.rows == layer.columns == Window():  # Pixels are then just the rows of a matrix.
        batch, size = 1, (math.prod(source.shape[:3]), 1)
    run_gemms(emit, Image.of(emit, source, size), [(layer, Image.of(emit, target, size))], batch)


@emits(Conv)
def _conv(emit: Emitter, node: Node[Conv]) -> None:
    _run_conv(emit, Layer.of(emit, node), node.inputs[0], node.output)


@emits(DepthwiseConv)
def _depthwise(emit: Emitter, node: Node[DepthwiseConv]) -> None:
    layer, source = Layer.of(emit, node), node.inputs[0]
    batch, height, width, channels = source.shape
    if channels == 1 or (
        layer.quantized and layer.taps > ffi.integer_const("NK_MAX_DEPTHWISE_I8_TAPS")
    ):
        outputs = layer.outputs // channels
        strides = layer.strides._replace(group_stride=outputs)
        layer = replace(layer, groups=channels, outputs=outputs, strides=strides)
        _run_conv(emit, layer, source, node.output)
        return
    images = Image.of(emit, source), Image.of(emit, node.output)
    block = Block(None, layer, None, batch, images[0], (height, width), images[1])
    run_block(emit, block, choose_cut(emit, block))


def _phase(window: Window, phase: int) -> tuple[Window, int]:
    """The convolution that gives every stride-th output from `phase`, and its first tap.

    Its taps run backwards through the transposed convolution's, a stride apart.
    """
    shift, lowest = divmod(phase + window.before, window.stride)
    size = len(range(lowest, window.size, window.stride))
    return Window(size, before=size - 1 - shift), lowest + (size - 1) * window.stride


@emits(TransposedConv)
def _transposed(emit: Emitter, node: Node[TransposedConv]) -> None:
    layer, target = Layer.of(emit, node), Image.of(emit, node.output)
    down, across, strides = layer.rows.stride, layer.columns.stride, layer.strides
    phases = []
    for y, x in itertools.product(range(target.height)[:down], range(target.width)[:across]):
        (rows, row), (columns, column) = _phase(layer.rows, y), _phase(layer.columns, x)
        taps = strides._replace(
            start=row * strides.row_stride + column * strides.column_stride,
            row_stride=-down * strides.row_stride,
            column_stride=-across * strides.column_stride,
        )
        view = target.every(range(y, target.height, down), range(x, target.width, across))
        phases.append((replace(layer, rows=rows, columns=columns, strides=taps), view))
    run_gemms(emit, Image.of(emit, node.inputs[0]), phases, node.output.shape[0])


@emits(MatMul)
def _matmul(emit: Emitter, node: Node[MatMul]) -> None:
    (a, b), output = node.inputs, node.output
    (count, rows, columns), depth = output.shape, a.shape[-1]
    down, across = (1, depth) if node.op.transpose_b else (columns, 1)
    quantized = output.type.is_quantized
    if not (quantized or output.type.is_float):
        sizes = {"rows": rows, "depth": depth, "columns": columns}
        layout = params("nk_matmul_params", **sizes, depth_stride=down, column_stride=across)
        emit.run("matmul_i32", layout, [a, b, output], count * rows, columns, depth)
        return

    layer = Layer(
        weights=emit.ref(b),
        bias=None,
        strides=FilterStrides(depth * columns, across, 0, 0, down),
        inputs=depth,
        outputs=columns,
        quantized=quantized,
        input_zero_point=a.type.zero_point,
        zero_point=b.type.zero_point,
        scales=accumulator_scales(a.type, b.type, output.type) if quantized else None,
        bounds=bounds(Clamp(), output.type),
    )
    packed = gemm.pack(emit, replace(layer, groups=count))
    source, target = Image.of(emit, a, (rows, 1)), Image.of(emit, output, (rows, 1))
    each = gemm.Packed(packed, packed.buffer.size // count)
    run_gemms(emit, source, [(layer, target)], count, each)

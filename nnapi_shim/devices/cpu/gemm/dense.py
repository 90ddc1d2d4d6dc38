"""Dense layers and pointwise convolutions: the GEMM or GEMV of a matrix that lies in memory."""

import math

from nnapi_shim._enums import Format
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import direct, formats
from nnapi_shim.devices.cpu.gemm.images import Image, overread
from nnapi_shim.devices.cpu.gemm.layers import ROW_SCALE_BYTES, Layer
from nnapi_shim.devices.cpu.gemm.machine import CACHE_LINE, machine
from nnapi_shim.devices.cpu.tiling import Cost, Tileable
from nnapi_shim.graph import Element, TensorType
from nnapi_shim.numerics.quantization import converted
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.indices import Span
from nnapi_shim.plan.steps import params

# For so few rows, it is quicker that every tile quantises them than that the threads meet.
_MAX_ROWS_IN_TILE = 8
_GEMV_PRODUCTS_PER_CYCLE = 24


def work(emit: Emitter, layer: Layer, source: Image, target: Image) -> Tileable:
    """The images are matrices."""
    weights, rows = layer.weights, target.height
    layer = layer._replace(
        is_dense=weights.is_constant and layer.groups == 1 and not weights.type.zero_point
    )
    format = formats.find(layer, machine(emit.isa), rows)
    if format is None:  # Dynamic range, with weights that no kernel takes.
        reals = converted(weights, TensorType(Element.FLOAT32, weights.shape))
        return work(emit, layer._replace(weights=reals), source, target)

    quantize = None
    if layer.quantized and not source.quantized:
        reads = Format.INT8 if format.kernel(layer, rows) == format.gemv else Format.OPERAND
        quantize, layer, source = _quantize_rows(emit, layer, source, reads)
    product = direct.work(emit, source, [(layer, target)])
    if rows > _MAX_ROWS_IN_TILE or not layer.quantized:
        emit.run(quantize and quantize.clipped(target.share))
        return product
    product = product._replace(cost=Cost(rows * weights.size / _GEMV_PRODUCTS_PER_CYCLE))
    if quantize is None:
        return product
    return product._replace(
        calls=lambda tile: [*quantize.over(tile.rows, Span(0, 1)), *product.calls(tile)]
    )


def _quantize_rows(
    emit: Emitter, layer: Layer, source: Image, format: Format
) -> tuple[Tileable, Layer, Image]:
    """The work that quantises float32 rows, the layer that dequantises their sums, and the rows."""
    m, rows, length = machine(emit.isa), source.height, source.channels
    space = emit.scratch if rows <= _MAX_ROWS_IN_TILE else emit.temporary
    stride = length * m.element_size(format)
    if layer.blocks:  # A row holds its own scale, and a word for each step.
        stride += ROW_SCALE_BYTES + 4 * length // math.gcd(layer.block_size, formats.BLOCK_STEP)
    if stride > 2 * CACHE_LINE:  # An odd number of lines spreads the rows over the cache's sets.
        stride = (ceil_div(stride, CACHE_LINE) | 1) * CACHE_LINE
    stored = space(rows * stride + overread(m, format, stride))
    image = Image(stored, format, 0, rows, 1, length, stride, stride)
    sizes = {"length": length, "input_stride": source.row_stride, "output_stride": stride}
    layout = params("nk_quantize_rows_params", format=format, block_size=layer.block_size, **sizes)
    if layer.blocks:
        args = [source.ref, stored]
        return emit.call("quantize_rows_blockwise", layout, args, rows, 1, length), layer, image
    row_scales = space(rows * ROW_SCALE_BYTES)
    quantize = emit.call("quantize_rows", layout, [source.ref, stored, row_scales], rows, 1, length)
    return quantize, layer.dequantizing(row_scales), image

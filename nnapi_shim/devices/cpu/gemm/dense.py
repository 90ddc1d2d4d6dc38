"""Dense layers and pointwise convolutions: the GEMM or GEMV of a matrix that lies in memory."""

import math
from collections.abc import Callable

from nnapi_shim._enums import Format
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import direct, formats
from nnapi_shim.devices.cpu.gemm.images import Image, overread
from nnapi_shim.devices.cpu.gemm.layers import ROW_SCALE_BYTES, Layer
from nnapi_shim.devices.cpu.gemm.machine import CACHE_LINE, machine
from nnapi_shim.devices.cpu.tiling import Cost, Tileable
from nnapi_shim.graph import Element, TensorType
from nnapi_shim.numerics.quantization import converted
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.indices import Span
from nnapi_shim.plan.steps import params

# For so few rows, it is quicker that every tile quantises them than that the threads meet.
_MAX_ROWS_IN_TILE = 8
_GEMV_PRODUCTS_PER_CYCLE = 24


class _QuantizedRows(NamedTuple):
    work: Tileable
    rows: Image
    scales: Ref | None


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

    quantize, is_few = None, rows <= _MAX_ROWS_IN_TILE
    if layer.quantized and not source.quantized:
        reads = Format.INT8 if format.kernel(layer, rows) == format.gemv else Format.OPERAND
        request = source, reads, layer.block_size

        def run_as_step() -> _QuantizedRows:
            made = _quantize_rows(emit, emit.temporary, *request)
            emit.run(made.work.clipped(target.share))
            return made

        quantize, source, row_scales = (
            _quantize_rows(emit, emit.scratch, *request)
            if is_few
            else emit.once((request, target.share), run_as_step)  # Q, K and V read the same rows.
        )
        layer = layer.dequantizing(row_scales) if row_scales else layer
    product = direct.work(emit, source, [(layer, target)])
    if not (is_few and layer.quantized):
        return product
    product = product._replace(cost=Cost(rows * weights.size / _GEMV_PRODUCTS_PER_CYCLE))
    if quantize is None:
        return product
    return product._replace(
        calls=lambda tile: [*quantize.over(tile.rows, Span(0, 1)), *product.calls(tile)]
    )


def _quantize_rows(
    emit: Emitter, space: Callable[[int], Ref], source: Image, format: Format, block_size: int
) -> _QuantizedRows:
    m, rows, length = machine(emit.isa), source.height, source.channels
    stride = length * m.element_size(format)
    if block_size:  # A row holds its own scale, and a word for each step.
        stride += ROW_SCALE_BYTES + 4 * length // math.gcd(block_size, formats.BLOCK_STEP)
    if stride > 2 * CACHE_LINE:  # An odd number of lines spreads the rows over the cache's sets.
        stride = (ceil_div(stride, CACHE_LINE) | 1) * CACHE_LINE
    stored = space(rows * stride + overread(m, format, stride))
    scales = None if block_size else space(rows * ROW_SCALE_BYTES)
    sizes = {"length": length, "input_stride": source.row_stride, "output_stride": stride}
    layout = params("nk_quantize_rows_params", format=format, block_size=block_size, **sizes)
    kernel = "quantize_rows_blockwise" if block_size else "quantize_rows"
    work = emit.call(kernel, layout, [source.ref, stored, scales], rows, 1, length)
    return _QuantizedRows(work, Image(stored, format, 0, rows, 1, length, stride, stride), scales)

"""Direct convolution as tileable work: an implicit GEMM over bands of the target's pixels."""

from collections.abc import Sequence

from nnapi_shim.devices.cpu import tiling
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import formats, gemm
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import FAR_BYTES_PER_CYCLE, machine
from nnapi_shim.devices.cpu.tiling import Bands, Cost, Grid, Tile, Tileable
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.indices import Int, Span, minimum
from nnapi_shim.plan.steps import Calls, if_positive

# What it costs the threads to meet and start again.
_STEP_CYCLES = 2000
_MIN_BAND_PIXELS = 96
_MIN_UNPACKING_BAND_PIXELS = 512  # Each band widens all the weights again.

# Layers that read the same rows of a source and have the same channels, each with its target.
Outputs = Sequence[tuple[Layer, Image]]


def _image_pixels(image: Image) -> int:
    return image.height * image.width


def _grid_and_cost(emit: Emitter, source: Image, outputs: Outputs) -> tuple[Grid, Cost]:
    """Rows are the pixels of the largest target, and channels are panels."""
    m, (layer, target) = machine(emit.isa), outputs[0]
    mr, nr = gemm.register_tile(emit, layer, target.pixel_count)
    pixels = max(_image_pixels(to) for _, to in outputs)
    grid = Grid(pixels, layer.groups * ceil_div(layer.outputs, nr), mr, batch=source.batch)
    return grid, Cost(
        cycles=sum(gemm.pixel_cycles(each, m) * _image_pixels(to) for each, to in outputs),
        per_row_cut=sum(gemm.filter_size(each, m) for each, _ in outputs) / FAR_BYTES_PER_CYCLE,
        per_channel_cut=source.height * source.row_stride / FAR_BYTES_PER_CYCLE,
    )


def separate_cycles(emit: Emitter, pointwise: Layer, source: Image, target: Image) -> float:
    """The cycles of a layer as a step of its own, which fetches its source from memory."""
    grid, cost = _grid_and_cost(emit, source.as_matrix(), [(pointwise, target.as_matrix())])
    cut = tiling.choose_cut(grid, cost, emit.threads)
    return cut.cycles + cost.per_channel_cut / emit.threads + _STEP_CYCLES


def _band_height(emit: Emitter, source: Image, outputs: Outputs) -> int:
    """An input that is staged or read more than once should stay in the cache meanwhile."""
    m, (layer, target) = machine(emit.isa), outputs[0]
    height = max(to.height for _, to in outputs)
    is_padded = any(window.before or window.after for window in (layer.rows, layer.columns))
    if not (layer.quantized or layer.taps > 1 or is_padded or len(outputs) > 1):
        return height
    row_size = source.width * source.channels * (4 // m.depth if layer.quantized else 4)
    fitting = m.cache // 4 // max(row_size * layer.rows.stride, 1)
    unpacks = formats.choose(layer, m, _image_pixels(target)).unpacker
    pixels = _MIN_UNPACKING_BAND_PIXELS if unpacks else _MIN_BAND_PIXELS
    return min(max(fitting, 2 * layer.rows.span, ceil_div(pixels, target.width)), height)


def work(
    emit: Emitter, source: Image, outputs: Outputs, packed: gemm.Packed | None = None
) -> Tileable:
    """Several outputs are the phases of a transposed convolution, which share each band."""
    band = _band_height(emit, source, outputs)
    products = [gemm.Gemm(emit, each, source, to, band, packed=packed) for each, to in outputs]
    grid, cost = _grid_and_cost(emit, source, outputs)
    grid = grid._replace(channels=max(product.panels for product in products))
    width = max(to.width for _, to in outputs)

    def pixel_in(target: Image, pixel: Int) -> Int:
        """A phase may have a row or a column fewer than the grid."""
        if target.width < width:
            pixel = pixel // width * target.width + minimum(pixel % width, target.width)
        return minimum(pixel, _image_pixels(target))

    def calls(tile: Tile) -> Calls:
        made: Calls = []
        for product, (_, target) in zip(products, outputs, strict=True):
            if (_image_pixels(target), product.panels) == (grid.rows, grid.channels):
                made += product.calls(tile.image, tile.rows, tile.channels)
                continue
            pixels = Span(*(pixel_in(target, end) for end in tile.rows))
            panels = Span(*(end * product.panels // grid.channels for end in tile.channels))
            own = product.calls(tile.image, pixels, panels)
            made += if_positive(minimum(pixels.size, panels.size), own)
        return made

    def written(tile: Tile) -> tuple[Span, Span]:
        channels = Span(*map(products[0].first_channel, tile.channels))
        return tile.rows.plus(tile.image * grid.rows), channels

    return Tileable(grid, cost, calls, Bands(band * width, width), written).clipped(
        outputs[0][1].share
    )

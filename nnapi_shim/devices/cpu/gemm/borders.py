"""Float32 convolutions with so little arithmetic that a padded copy of their input would show.

The inner pixels, whose windows meet no padding, read the input in place. The border goes first, as
layers of its own.
"""

from functools import partial

from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import direct, gemm
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import FAR_BYTES_PER_CYCLE, machine
from nnapi_shim.devices.cpu.tiling import Tile, Tileable
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.indices import Int, Span, minimum
from nnapi_shim.primitives import Window

# The copy must cost this much of the product, and so many cycles, to repay a further step.
_MIN_SHARE, _MIN_CYCLES = 0.05, 20000
_MIN_WIDTH = 16  # The GEMM's strips end with each inner row.
_MAX_COLUMNS = 2  # Each is a layer, with weights of its own.


def _unpadded(window: Window, inputs: int, outputs: int) -> range:
    stop = (inputs + window.before - window.span) // window.stride + 1
    return range(max(ceil_div(window.before, window.stride), 0), min(stop, outputs))


def _view(image: Image, rows: range, columns: range) -> Image:
    """A lone column's pixels are evenly spaced, so that one strip takes many."""
    view = image.every(rows, columns)
    return view._replace(pixel_stride=view.row_stride) if len(columns) == 1 else view


def work(emit: Emitter, layer: Layer, source: Image, target: Image) -> Tileable | None:
    """None, and nothing is emitted, if the layer is better done whole."""
    if layer.quantized or not layer.weights.is_constant or target.share:
        return None
    ys = _unpadded(layer.rows, source.height, target.height)
    xs = _unpadded(layer.columns, source.width, target.width)
    pixels, inner = target.height * target.width, len(ys) * len(xs)
    copy = source.height * source.width * source.channels * 4 / FAR_BYTES_PER_CYCLE
    product = pixels * gemm.pixel_cycles(layer, machine(emit.isa))
    if (
        not pixels / 2 < inner < pixels
        or copy < max(_MIN_SHARE * product, _MIN_CYCLES)
        or len(xs) < max(min(target.width, _MIN_WIDTH), target.width - _MAX_COLUMNS)
    ):
        return None

    def part(rows: range, columns: range) -> Tileable:
        down, across = (
            window._replace(before=window.before - own.start * window.stride)
            for window, own in ((layer.rows, rows), (layer.columns, columns))
        )
        view = partial(_view, rows=rows, columns=columns)
        moved = layer._replace(rows=down, columns=across).viewing_residual(view)
        return direct.work(emit, source, [(moved, view(target))])

    width = range(target.width)
    emit.run(
        *(part(rows, width) for rows in (range(ys.start), range(ys.stop, target.height)) if rows),
        *(part(ys, range(x, x + 1)) for x in width if x not in xs),
    )
    middle = part(ys, xs)

    def with_border(pixel: Int) -> Int:
        """Where an inner pixel lies in the whole. The first and the end stand for the whole's."""
        place = (pixel // len(xs) + ys.start) * target.width + pixel % len(xs) + xs.start
        return minimum(minimum(pixel, 1) * place + pixel // inner * pixels, pixels)

    def written(tile: Tile) -> tuple[Span, Span]:
        assert middle.written
        rows = Span(*map(with_border, tile.rows)).plus(tile.image * pixels)
        return rows, middle.written(tile)[1]

    return middle._replace(written=written)

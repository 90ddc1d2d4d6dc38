"""Winograd's 3x3 convolution, with fewer multiplications: see `kernels_c/gemm/winograd.simd.c`.

Whether it is used depends on shapes, the instruction set and a schedule, never on the thread count.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from nnapi_shim._enums import Format
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu import tiling
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import gemm
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import FilterStrides, Layer
from nnapi_shim.devices.cpu.gemm.machine import CACHE_LINE, FAR_BYTES_PER_CYCLE, Machine, machine
from nnapi_shim.devices.cpu.passes.products import Matrices, StridedMatMul
from nnapi_shim.devices.cpu.tiling import Bands, Cost, Grid, Tile, Tileable
from nnapi_shim.graph import ABSENT, Array, Node, Tensor, TensorType, derive
from nnapi_shim.numerics.blas import matmul
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.indices import Int, Share, Span, divide_up
from nnapi_shim.plan.steps import Calls, KernelCall, for_each, if_positive, params
from nnapi_shim.primitives import Window

# Winograd's tiles are the GEMM's M, and go through it in blocks of a few times MR.
_MR = 6
_MIN_UNITS, _MAX_UNITS = 3, 8
# F(4x4) makes a filter four times as large, which fewer tiles than this do not repay.
_MIN_LARGE_TILES = 2 * _MR
_PREPARING_FETCHES = 8  # What it costs to transform and pack a filter on every run.
_TRANSFORM_BLOCK = 1 << 16  # Weights that are transformed at a time, to keep the temporaries small.


class _Form(NamedTuple):
    finite_points: tuple[float, ...]
    filter_scale: int  # Along each axis.
    transform_cycles: int  # Of a vector of a tile, in either direction.

    @property
    def across(self) -> int:
        """The outputs along a tile's side."""
        return len(self.finite_points) - 1

    @property
    def points(self) -> int:
        return (self.across + 2) ** 2

    def tiles_along(self, size: int, dilation: int = 1) -> int:
        if dilation == 1:
            return ceil_div(size, self.across)
        phases = (range(phase, size, dilation) for phase in range(min(dilation, size)))
        return sum(ceil_div(len(phase), self.across) for phase in phases)

    def tiles(self, layer: Layer, target: Image) -> int:
        down = self.tiles_along(target.height, layer.rows.dilation)
        return target.batch * down * self.tiles_along(target.width, layer.columns.dilation)

    def transform(self, weights: Array) -> Array:
        """[O, 3, 3, C] becomes [O, points, C], with the points column by column."""
        both = _filter_transform(self).astype(weights.dtype)
        return matmul(both, weights.reshape(len(weights), 9, -1))


@cache
def _filter_transform(form: _Form) -> Array:
    """From a filter's nine taps to the form's points."""
    points = form.finite_points
    line = [np.power(p, range(3)) / math.prod(p - q for q in points if q != p) for p in points]
    along = np.array([*line, [0, 0, 1]]) * form.filter_scale
    return np.asarray(np.einsum("ir,jc->jirc", along, along).reshape(-1, 9))


_LARGE, _SMALL = _Form((0, 0.625, -0.625, 1.5, -1.5), 1, 130), _Form((0, 1, -1), 1, 30)
_INTEGER = _SMALL._replace(filter_scale=2)


def _form(layer: Layer, target: Image) -> _Form:
    if layer.quantized:
        return _INTEGER
    return _LARGE if _LARGE.tiles(layer, target) >= _MIN_LARGE_TILES else _SMALL


def _products(form: _Form, layer: Layer, weights: Tensor, outputs: range) -> Layer:
    """The GEMM between the transforms, for some of the outputs."""
    points, inputs = form.points, layer.inputs
    return Layer(
        weights=weights,
        bias=None,
        strides=FilterStrides(inputs, points * inputs, 0, 0, 1, outputs.start * points * inputs),
        inputs=inputs,
        outputs=len(outputs),
        groups=points,
    )


def _grid_and_cost(m: Machine, layer: Layer, target: Image) -> tuple[Grid, Cost]:
    """Rows are Winograd's tiles, numbered through the whole batch."""
    form = _form(layer, target)
    products = _products(form, layer, layer.weights, range(layer.outputs))
    tiles = form.tiles(layer, target)
    reading = tiles * m.vectors(layer.inputs) * form.transform_cycles
    tile = gemm.pixel_cycles(products, m) + m.vectors(layer.outputs) * form.transform_cycles
    tile += form.across**2 * layer.finishing_cycles(m)
    fetching = gemm.filter_size(products, m) / FAR_BYTES_PER_CYCLE
    grid = Grid(tiles, layer.outputs, _MR, m.panel, channel_major=True)
    return grid, Cost(tiles * tile, fetching, reading)


def applies(emit: Emitter, layer: Layer, weights: Tensor) -> bool:
    if layer.groups > 1 or any(window[:2] != (3, 1) for window in (layer.rows, layer.columns)):
        return False
    if not weights.is_constant:
        return emit.trusts_filters and not layer.quantized
    if layer.quantized:  # Bytes cannot hold the points, and int32 must hold four times the sum.
        return machine(emit.isa).widens_bytes and 4 * 9 * layer.inputs * 255 * 255 < 2**31
    return weights.summary(_is_finite)


def _is_finite(weights: Array) -> bool:
    return bool(np.isfinite(weights).all())


def cycles(emit: Emitter, layer: Layer, target: Image) -> float:
    """To compare with a direct convolution's, which comes nearer to its estimate."""
    _, cost = _grid_and_cost(machine(emit.isa), layer, target)
    # The larger filter costs memory too, so its fetching counts double.
    fetches = 2 if layer.weights.is_constant else 2 + _PREPARING_FETCHES
    return (cost.cycles + cost.per_channel_cut + fetches * cost.per_row_cut) / 0.85


def _points_in_scratch(
    emit: Emitter, format: Format, channels: int, tiles: int, points: int
) -> Image:
    """A matrix for each point. An odd number of cache lines apart, they do not alias."""
    m = machine(emit.isa)
    stride = m.padded(channels) * m.element_size(format)
    size = (ceil_div(tiles * stride, CACHE_LINE) | 1) * CACHE_LINE
    ref = emit.scratch(points * size)
    return Image(ref, format, 0, tiles, 1, channels, stride, stride, group_stride=size)


def _phase(window: Window, phase: int, inputs: int, outputs: int) -> tuple[Window, range, range]:
    """The undilated window that gives every dilation-th output, with its inputs and outputs."""
    step = window.dilation
    start, first = divmod(phase - window.before, step)
    return Window(3, before=-start), range(first, inputs, step), range(phase, outputs, step)


class _Phase(NamedTuple):
    """A dilated layer is a plain one on each of several interleaved images, its phases."""

    layer: Layer
    source: Image
    target: Image
    tiles: range  # Among those of one image.


def _phases(layer: Layer, source: Image, target: Image) -> list[list[_Phase]]:
    """Row by row. A layer without dilation has one, which takes the whole batch as one image."""
    form, down, across = _form(layer, target), layer.rows.dilation, layer.columns.dilation
    batch = target.batch if down == across == 1 else 1
    phases: list[list[_Phase]] = []
    end = 0
    for y in range(min(down, target.height)):
        rows, read_rows, written_rows = _phase(layer.rows, y, source.height, target.height)
        phases.append([])
        for x in range(min(across, target.width)):
            columns, read, written = _phase(layer.columns, x, source.width, target.width)
            view = partial(Image.every, rows=written_rows, columns=written)
            plain = layer._replace(rows=rows, columns=columns).viewing_residual(view)
            start = end
            end += batch * form.tiles_along(len(written_rows)) * form.tiles_along(len(written))
            images = source.every(read_rows, read), view(target)
            phases[-1].append(_Phase(plain, *images, range(start, end)))
    return phases


def _in_each_phase(
    phases: Sequence[Sequence[_Phase]],
    total: int,
    tiles: Span,
    call: Callable[[_Phase, Int, Span, Int], KernelCall],
) -> Calls:
    """Splits `tiles` among the phases of the images. There are `total` in the batch.

    `call` gets a phase, an image, the tiles as that phase numbers them, and their place in `tiles`.
    """
    in_image = phases[-1][-1].tiles.stop
    if phases[0][0].tiles.stop == total:
        return [call(phases[0][0], 0, tiles, 0)]

    def image_calls(image: Int) -> Calls:
        local = tiles.plus(-image * in_image)
        calls: Calls = []
        for row in phases:
            in_row: Calls = []
            for phase in row:
                some = local.within(phase.tiles)
                own = call(phase, image, some.plus(-phase.tiles.start), some.start - local.start)
                in_row += if_positive(some.size, [own])
            whole_row = Span(row[0].tiles.start, row[-1].tiles.stop)
            calls += if_positive(local.within(whole_row).size, in_row)
        return calls

    return image_calls(0) if in_image == total else for_each(tiles.in_units(in_image), image_calls)


def _layout(form: _Form, phase: _Phase, points: Image) -> bytes:
    layer, source, target, _ = phase
    padding = layer.rows.before, layer.columns.before
    return params(
        "nk_winograd_params",
        input=(
            source.height,
            source.width,
            source.channels,
            *padding,
            source.strides,
            source.zero_point,
        ),
        height=target.height,
        width=target.width,
        across=form.across,
        tile_rows=form.tiles_along(target.height),
        tile_columns=form.tiles_along(target.width),
        point_stride=points.group_stride,
        tile_stride=points.pixel_stride,
        epilogue=layer.epilogue(target),
    )


def _transformed(weights: Tensor, form: _Form, to: TensorType) -> Array:
    exact = np.float64 if to.is_float else np.float32
    stored, points = weights.array, np.empty(to.shape, to.dtype)
    count = ceil_div(_TRANSFORM_BLOCK, max(stored[0].size, 1))
    for first in range(0, len(stored), count):
        steps = np.subtract(stored[first : first + count], weights.type.zero_point, dtype=exact)
        points[first : first + count] = form.transform(steps)
    return points


def _filters(emit: Emitter, layer: Layer, weights: Tensor, form: _Form) -> Tensor:
    """[O, points, C]. Weights that come at run time are transformed by a step."""
    shape = outputs, count, inputs = layer.outputs, form.points, layer.inputs
    points = TensorType.of(np.int16 if layer.quantized else np.float32, shape)
    if weights.is_constant:
        return derive(points, _transformed, weights, form, points)
    shared, taps = (
        Matrices((outputs, count, 9), (0, 9, 1)),
        Matrices.contiguous((outputs, 9, inputs)),
    )
    product = StridedMatMul(shared, taps, Matrices.contiguous(shape), False, Clamp())
    transform = Tensor.of(_filter_transform(form).astype(np.float32))
    emit.node(node := Node(product, (transform, weights, ABSENT), (Tensor(points),)))
    return node.output


def _share(form: _Form, layer: Layer, target: Image) -> tuple[Share | None, int]:
    """Of the tiles, which come in whole images or whole rows; and how many one of those has."""
    share, tiles = target.share, form.tiles(layer, target)
    if share is None or target.batch > 1:
        return share, tiles // target.batch
    if layer.rows.dilation > 1 or layer.columns.dilation > 1:
        return None, 1
    rows = form.tiles_along(target.height)
    return Share(divide_up(share.of(target.height), form.across), rows), tiles // rows


def work(emit: Emitter, layer: Layer, weights: Tensor, source: Image, target: Image) -> Tileable:
    m, form = machine(emit.isa), _form(layer, target)
    grid, cost = _grid_and_cost(m, layer, target)
    reads, writes = (Format.OPERAND, Format.INT32) if layer.quantized else (Format.FLOAT32,) * 2
    parts = tiling.choose_cut(grid, cost, emit.threads).channel_parts
    widest = max(map(len, tiling.split(layer.outputs, m.panel, parts)))
    unit_size = _MR * form.points * (layer.inputs * m.element_size(reads) + widest * 4)
    block = _MR * min(max(m.cache // 3 // unit_size, _MIN_UNITS), _MAX_UNITS)
    phases, scales = _phases(layer, source, target), layer.scale_table(emit)
    filters = _filters(emit, layer, weights, form)
    plain = None if layer.quantized else emit.table(weights)  # For tiles with an outlier.

    def calls(tile: Tile) -> Calls:
        before = _points_in_scratch(emit, reads, layer.inputs, block, form.points)
        after = _points_in_scratch(emit, writes, max(map(len, tile.slices)), block, form.points)

        def to_points(phase: _Phase, image: Int, tiles: Span, place: Int) -> KernelCall:
            args = phase.source.origin(image), before.ref.plus(place * before.row_stride)
            return KernelCall("winograd_input", _layout(form, phase, before), args, tiles)

        def from_points(phase: _Phase, image: Int, tiles: Span, place: Int) -> KernelCall:
            layout = _layout(form, phase, after)
            ends = phase.layer.residual_origin(image), phase.target.origin(image)
            args = after.ref.plus(place * after.row_stride), layer.bias, scales, *ends
            return KernelCall(
                "winograd_output",
                layout,
                (*args, phase.source.origin(image), plain),
                tiles,
                tile.channels,
            )

        made = _in_each_phase(phases, grid.rows, tile.rows, to_points)
        for outputs in tile.slices:  # Each is packed by itself, so that it is read in order.
            multiply = gemm.Gemm(
                emit, _products(form, layer, filters, outputs), before, after, block
            )
            products = multiply.calls(0, Span(0, tile.rows.size))
            made += if_positive(tile.channels.within(outputs).size, products)
        return made + _in_each_phase(phases, grid.rows, tile.rows, from_points)

    return Tileable(grid, cost, calls, Bands(block, _MR)).clipped(*_share(form, layer, target))

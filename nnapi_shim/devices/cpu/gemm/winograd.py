"""3x3 convolution with fewer multiplications: see `kernels_c/filter/winograd.simd.c`.

Whether it is used depends on shapes, the instruction set and a schedule, never on the thread count.
"""

from __future__ import annotations

import itertools
import math
from bisect import bisect
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from nnapi_shim._enums import Format
from nnapi_shim.devices.cpu.emitter import Emitter, split
from nnapi_shim.devices.cpu.gemm import gemm
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import FilterStrides, Layer
from nnapi_shim.devices.cpu.gemm.machine import Machine, machine
from nnapi_shim.devices.cpu.gemm.tiling import FAR_BYTES_PER_CYCLE, Work, bands, choose_grid
from nnapi_shim.graph import Array, Tensor, TensorType, derive
from nnapi_shim.numerics.blas import matmul
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.steps import KernelCall, params
from nnapi_shim.primitives import Window

# Tiles go through the GEMM in blocks of whole register tiles.
_UNIT, _FEWEST_UNITS, _MOST_UNITS = 6, 3, 8
_CACHE_LINE = 64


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
        phases = (range(phase, size, dilation) for phase in range(min(dilation, size)))
        return sum(ceil_div(len(phase), self.across) for phase in phases)

    def transform(self, weights: Array) -> Array:
        """[O, 3, 3, C] becomes [O, points, C], with the points column by column."""
        line = [
            np.power(p, range(3)) / math.prod(p - q for q in self.finite_points if q != p)
            for p in self.finite_points
        ]
        along = np.array([*line, [0, 0, 1]]) * self.filter_scale
        both = np.einsum("ir,jc->jirc", along, along).reshape(-1, 9).astype(weights.dtype)
        return matmul(both, weights.reshape(len(weights), 9, -1))


_FLOAT, _INTEGER = _Form((0, 0.625, -0.625, 1.5, -1.5), 1, 130), _Form((0, 1, -1), 2, 30)


def _form(layer: Layer) -> _Form:
    return _INTEGER if layer.quantized else _FLOAT


def _products(layer: Layer, weights: Ref, outputs: range) -> Layer:
    """The GEMM between the transforms, for some of the outputs."""
    points, inputs = _form(layer).points, layer.inputs
    return Layer(
        weights=weights,
        bias=None,
        strides=FilterStrides(inputs, points * inputs, 0, 0, 1, outputs.start * points * inputs),
        inputs=inputs,
        outputs=len(outputs),
        groups=points,
        element="i16" if layer.quantized else "f32",
    )


def _work(m: Machine, layer: Layer, target: Image) -> Work:
    form, products = _form(layer), _products(layer, layer.weights, range(layer.outputs))
    tiles = target.batch * form.tiles_along(target.height, layer.rows.dilation)
    tiles *= form.tiles_along(target.width, layer.columns.dilation)
    reading = tiles * m.vectors(layer.inputs) * form.transform_cycles
    tile = gemm.pixel_cycles(products, m) + m.vectors(layer.outputs) * form.transform_cycles
    tile += form.across**2 * layer.finishing_cycles(m)
    fetching = gemm.filter_size(products, m) / FAR_BYTES_PER_CYCLE
    panels = ceil_div(layer.outputs, m.panel)
    return Work(ceil_div(tiles, _UNIT), panels, tiles * tile, fetching, reading)


def applies(emit: Emitter, layer: Layer, weights: Tensor) -> bool:
    if layer.groups > 1 or any(window[:2] != (3, 1) for window in (layer.rows, layer.columns)):
        return False
    if layer.quantized:  # Bytes cannot hold the points, and int32 must hold four times the sum.
        return machine(emit.isa).depth == 2 and 4 * 9 * layer.inputs * 255 * 255 < 2**31
    return weights.summary(_is_finite)


def _is_finite(weights: Array) -> bool:
    return bool(np.isfinite(weights).all())


def pays(emit: Emitter, layer: Layer, target: Image) -> bool:
    m = machine(emit.isa)
    work = _work(m, layer, target)
    direct = target.batch * target.height * target.width * gemm.pixel_cycles(layer, m)
    # The larger filter costs memory too, so its fetching counts double.
    return work.cycles + work.per_channel_cut + 2 * work.per_row_cut < 0.85 * direct


def _points_in_scratch(
    emit: Emitter, format: Format, channels: int, tiles: int, points: int
) -> Image:
    """A matrix for each point, a cache line further apart than would make them share cache sets."""
    m = machine(emit.isa)
    stride = m.padded(channels) * m.element_size(format)
    size = (ceil_div(tiles * stride, _CACHE_LINE) | 1) * _CACHE_LINE
    ref = emit.scratch(points * size)
    return Image(ref, format, 0, tiles, 1, channels, stride, stride, group_stride=size)


def _phase(window: Window, phase: int, inputs: int, outputs: int) -> tuple[Window, range, range]:
    """The undilated window that gives every dilation-th output, with its inputs and outputs."""
    step = window.dilation
    start, first = divmod(phase - window.before, step)
    return Window(3, before=-start), range(first, inputs, step), range(phase, outputs, step)


def _undilated(layer: Layer, source: Image, target: Image) -> Iterator[tuple[Layer, Image, Image]]:
    """A dilated layer is a plain one on each of several interleaved images."""
    down, across = layer.rows.dilation, layer.columns.dilation
    if down == across == 1:
        yield layer, source, target
        return
    phases = range(target.height)[:down], range(target.width)[:across]
    for image, y, x in itertools.product(range(target.batch), *phases):
        rows, read_rows, written_rows = _phase(layer.rows, y, source.height, target.height)
        columns, read_columns, written_columns = _phase(
            layer.columns, x, source.width, target.width
        )
        view = partial(Image.every, rows=written_rows, columns=written_columns, image=image)
        plain = layer._replace(rows=rows, columns=columns).viewing_residual(view)
        yield plain, source.every(read_rows, read_columns, image), view(target)


class _Transforms:
    """The calls on either side of the products, for tiles numbered through all the images."""

    def __init__(
        self, emit: Emitter, layer: Layer, images: tuple[Image, Image], before: Image, after: Image
    ) -> None:
        form, scales = _form(layer), layer.scale_table(emit)
        self._before, self._after = before, after
        self._starts = [0]
        self._calls: list[tuple[KernelCall, KernelCall]] = []
        for plain, source, target in _undilated(layer, *images):
            grid = form.tiles_along(target.height), form.tiles_along(target.width)
            stored = source.format, source.strides, 0, 0, source.zero_point
            reads = _layout(plain, source, grid, before, stored)
            writes = _layout(plain, target, grid, after, plain.epilogue(target))
            operands = layer.bias, scales, plain.residual_origin(0), target.ref
            begin = KernelCall("winograd_input", reads, (source.ref,))
            self._calls.append((begin, KernelCall("winograd_output", writes, operands)))
            self._starts.append(self._starts[-1] + target.batch * math.prod(grid))
        self.tiles = self._starts[-1]

    def around(self, products: list[KernelCall], tiles: range, outputs: range) -> list[KernelCall]:
        first, last = [], []
        for i in range(bisect(self._starts, tiles.start) - 1, bisect(self._starts, tiles[-1])):
            (begin, end), start = self._calls[i], self._starts[i]
            rows = range(max(tiles.start - start, 0), min(tiles.stop, self._starts[i + 1]) - start)
            place = start + rows.start - tiles.start
            before, after = (x.ref.plus(place * x.row_stride) for x in (self._before, self._after))
            first.append(begin._replace(args=(*begin.args, before), rows=rows))
            last.append(end._replace(args=(after, *end.args), rows=rows, channels=outputs))
        return first + products + last


def _layout(
    layer: Layer, image: Image, grid: tuple[int, int], points: Image, epilogue: object
) -> bytes:
    return params(
        "nk_winograd_params",
        height=image.height,
        width=image.width,
        channels=image.channels,
        tile_rows=grid[0],
        tile_columns=grid[1],
        point_stride=points.group_stride,
        tile_stride=points.pixel_stride,
        top=layer.rows.before,
        left=layer.columns.before,
        image=epilogue,
    )


def _transformed(weights: Tensor) -> Array:
    if weights.type.is_float:
        return _FLOAT.transform(weights.array.astype(np.float64)).astype(np.float32)
    steps = weights.array.astype(np.float32) - weights.type.zero_point
    return _INTEGER.transform(steps).astype(np.int16)


def run(emit: Emitter, layer: Layer, weights: Tensor, source: Image, target: Image) -> None:
    m, form = machine(emit.isa), _form(layer)
    grid = choose_grid(emit, _work(m, layer, target), batch=1)
    slices = split(layer.outputs, grid.channel_parts, m.panel)
    widest = max(map(len, slices))

    reads, writes = (Format.OPERAND, Format.INT32) if layer.quantized else (Format.FLOAT32,) * 2
    unit_size = _UNIT * form.points * (layer.inputs * m.element_size(reads) + widest * 4)
    block = _UNIT * min(max(m.cache // 3 // unit_size, _FEWEST_UNITS), _MOST_UNITS)
    before = _points_in_scratch(emit, reads, layer.inputs, block, form.points)
    after = _points_in_scratch(emit, writes, widest, block, form.points)

    transforms = _Transforms(emit, layer, (source, target), before, after)

    points = TensorType.of(
        np.int16 if layer.quantized else np.float32, (layer.outputs, form.points, layer.inputs)
    )
    filters, tiles = emit.ref(derive(points, _transformed, weights)), []
    for outputs in slices:
        multiply = gemm.Gemm(emit, _products(layer, filters, outputs), before, after, block)
        for part in split(transforms.tiles, grid.row_parts, _UNIT):
            calls = []
            for some in bands(part, block, _UNIT):
                products = multiply.calls(0, range(len(some)), multiply.panels)
                calls += transforms.around(products, some, outputs)
            tiles.append(calls)
    emit.run_tiles(tiles)

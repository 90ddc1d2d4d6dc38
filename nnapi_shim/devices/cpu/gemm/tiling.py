"""Cuts a layer's output into tiles for the threads, and tiles into bands for the cache."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nnapi_shim.devices.cpu.emitter import Emitter, split
from nnapi_shim.devices.cpu.gemm import gemm
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import machine
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.steps import KernelCall

# What a core reads in a cycle from beyond its own cache.
FAR_BYTES_PER_CYCLE = 12
# What it costs the threads to meet and start again.
STEP_CYCLES = 2000


class Work(NamedTuple):
    """The cycles of one image's output, as a function of how it is cut."""

    height: int
    slices: int  # The most parts that its channels can be cut into.
    cycles: float
    per_row_cut: float  # What each range of rows does again: a halo, and reading the filter.
    per_channel_cut: float  # Likewise: reading the input.


class Grid(NamedTuple):
    row_parts: int
    channel_parts: int
    cycles: float  # Until the last thread is done.


def choose_grid(emit: Emitter, work: Work, batch: int, least_slices: int = 1) -> Grid:
    """The quickest cut. Among near equals it is the finest, which forgives a slow thread."""
    most = max(ceil_div(emit.tile_count((work.cycles + work.per_row_cut) * batch), batch), 1)
    grids = []
    for rows in range(1, min(most, work.height) + 1):
        for wanted in {1, ceil_div(min(most, emit.threads), rows), most // rows}:
            slices = min(max(wanted, least_slices), work.slices)
            row_share = ceil_div(work.height, rows) / work.height
            channel_share = ceil_div(work.slices, slices) / work.slices
            tile = channel_share * (work.cycles * row_share + work.per_row_cut)
            tile += work.per_channel_cut * row_share
            turns = ceil_div(batch * rows * slices, emit.threads)
            grids.append(Grid(rows, slices, tile * turns))
    if emit.threads == 1:
        return grids[0]
    tiles_per_thread = batch / emit.threads
    return min(grids, key=lambda g: g.cycles * (1 + 0.06 / (g[0] * g[1] * tiles_per_thread + 1)))


def bands(rows: range, most: int, multiple: int = 1) -> list[range]:
    """The fewest equal parts of at most `most` rows."""
    parts = split(len(rows), ceil_div(len(rows), most), multiple)
    return [rows[part.start : part.stop] for part in parts if part]


def _pixel_count(image: Image) -> int:
    return image.height * image.width


def _gemm_work(emit: Emitter, source: Image, outputs: Sequence[tuple[Layer, Image]]) -> Work:
    """Its rows are register tiles of pixels."""
    m, (layer, target) = machine(emit.isa), outputs[0]
    unit, panel = gemm.register_tile(emit, layer, target.batch * _pixel_count(target))
    reading = sum(gemm.filter_size(each, m) for each, _ in outputs) / FAR_BYTES_PER_CYCLE
    return Work(
        height=ceil_div(max(_pixel_count(to) for _, to in outputs), unit),
        slices=layer.groups * ceil_div(layer.outputs, panel),
        cycles=sum(gemm.pixel_cycles(each, m) * _pixel_count(to) for each, to in outputs),
        per_row_cut=reading,
        per_channel_cut=source.height * source.row_stride / FAR_BYTES_PER_CYCLE,
    )


def separate_cycles(emit: Emitter, pointwise: Layer, source: Image, target: Image) -> float:
    """Of a layer as a step of its own, whose source is stored for it and then fetched."""
    work = _gemm_work(emit, source.as_matrix(), [(pointwise, target.as_matrix())])
    return choose_grid(emit, work, 1).cycles + work.per_channel_cut / emit.threads + STEP_CYCLES


def _rows_of(pixels: range, width: int) -> range:
    return range(pixels.start // width, ceil_div(pixels.stop, width))


def _interleaved(lists: Iterable[list[list[KernelCall]]]) -> list[KernelCall]:
    return [
        call
        for turn in itertools.zip_longest(*lists, fillvalue=[])
        for calls in turn
        for call in calls
    ]


def run_gemms(
    emit: Emitter,
    source: Image,
    outputs: Sequence[tuple[Layer, Image]],
    packed: gemm.Packed | None = None,
) -> None:
    """One step of layers that read the same rows of a source and have the same channels."""
    m, (layer, target) = machine(emit.isa), outputs[0]
    grid = choose_grid(emit, _gemm_work(emit, source, outputs), source.batch)
    unit, _ = gemm.register_tile(emit, layer, target.batch * _pixel_count(target))

    most = max(to.height for _, to in outputs)
    if layer.quantized or layer.taps > 1 or len(outputs) > 1:  # The input is read more than once.
        row_size = source.width * source.channels * (4 // m.depth if layer.quantized else 4)
        fitting = m.cache // 4 // max(row_size * layer.rows.stride, 1)
        most = max(fitting, 2 * layer.rows.span, ceil_div(96, target.width))

    # For each tile, the calls of each layer, band by band.
    tiles: defaultdict[tuple[int, int, int], list[list[list[KernelCall]]]] = defaultdict(list)
    for each, to in outputs:
        parts = split(_pixel_count(to), grid.row_parts, unit)
        band = min(max(len(_rows_of(part, to.width)) for part in parts), most)
        product = gemm.Gemm(emit, each, source, to, band, packed=packed)
        slices = split(len(product.panels), grid.channel_parts)
        for image, (i, part), (j, panels) in itertools.product(
            range(source.batch), enumerate(parts), enumerate(slices)
        ):
            cut = bands(_rows_of(part, to.width), band)
            tiles[image, i, j].append([product.calls(image, rows, panels, part) for rows in cut])
    emit.run_tiles([_interleaved(layers) for layers in tiles.values()])

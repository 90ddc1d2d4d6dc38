"""Cuts a layer's output into tiles for the threads, and tiles into bands for the cache."""

from collections.abc import Sequence
from typing import NamedTuple

from nnapi_shim.devices.cpu.emitter import Emitter, split
from nnapi_shim.devices.cpu.filters import gemm
from nnapi_shim.devices.cpu.filters.images import Image
from nnapi_shim.devices.cpu.filters.layers import Layer
from nnapi_shim.devices.cpu.filters.machine import Machine, ceil_div, machine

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


def _gemm_work(m: Machine, source: Image, outputs: Sequence[tuple[Layer, Image]]) -> Work:
    layer, _ = outputs[0]
    reading = sum(gemm.filter_size(each, m) for each, _ in outputs) / FAR_BYTES_PER_CYCLE
    cycles = sum(gemm.pixel_cycles(each, m) * to.height * to.width for each, to in outputs)
    return Work(
        height=max(to.height for _, to in outputs),
        slices=layer.groups * ceil_div(layer.outputs, m.panel),
        cycles=cycles,
        per_row_cut=reading,
        per_channel_cut=source.height * source.row_stride / FAR_BYTES_PER_CYCLE,
    )


def separate_cycles(emit: Emitter, pointwise: Layer, source: Image, target: Image) -> float:
    """Of a layer as a step of its own, whose source is stored for it and then fetched."""
    work = _gemm_work(machine(emit.isa), source.as_matrix(), [(pointwise, target.as_matrix())])
    return choose_grid(emit, work, 1).cycles + work.per_channel_cut / emit.threads + STEP_CYCLES


def run_gemms(
    emit: Emitter,
    source: Image,
    outputs: Sequence[tuple[Layer, Image]],
    packed: gemm.Packed | None = None,
) -> None:
    """One step of layers that read the same rows of a source and have the same channels."""
    m, (layer, target) = machine(emit.isa), outputs[0]
    work = _gemm_work(m, source, outputs)
    height, panels, batch = work.height, work.slices, source.batch
    grid = choose_grid(emit, work, batch)

    band = ceil_div(height, grid.row_parts)
    if layer.quantized or layer.taps > 1 or len(outputs) > 1:  # The input is read more than once.
        row_size = source.width * source.channels * (4 // m.depth if layer.quantized else 4)
        fitting = m.cache // 4 // max(row_size * layer.rows.stride, 1)
        band = min(band, max(fitting, 2 * layer.rows.span, ceil_div(96, target.width)))
    gemms = [(gemm.Gemm(emit, each, source, to, band, packed=packed), to) for each, to in outputs]
    emit.run_tiles(
        [
            [
                call
                for rows in bands(part, band)
                for product, to in gemms
                if rows.start < to.height
                for call in product.calls(image, range(rows.start, min(rows.stop, to.height)), some)
            ]
            for image in range(batch)
            for part in split(height, grid.row_parts)
            for some in split(panels, grid.channel_parts)
        ]
    )

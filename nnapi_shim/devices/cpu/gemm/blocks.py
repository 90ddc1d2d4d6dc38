"""Runs a depthwise layer band by band, with the layers around it.

    source -> head -> ring -> depthwise -> band -> tail -> target

The head is any convolution and the tail a pointwise one. The wide images between them never leave
a thread's scratch, where they stay in the format that the next kernel reads. The ring keeps the
rows that the next band needs again, so only the first band of a tile computes a halo.
"""

from __future__ import annotations

from functools import partial

from nnapi_shim._enums import Format
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu import tiling
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import depthwise, gemm
from nnapi_shim.devices.cpu.gemm.images import Image, PackA, in_scratch
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import FAR_BYTES_PER_CYCLE, Machine, machine
from nnapi_shim.devices.cpu.tiling import Bands, Cost, Grid, Tile, Tileable
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.indices import Int, Span, maximum, minimum
from nnapi_shim.plan.steps import Calls, for_each, if_positive

# Taller bands gain nothing, and a second thread on the core may want the cache too.
_MAX_ROOM = 256 << 10


class Block(NamedTuple):
    head: Layer | None
    middle: Layer
    tail: Layer | None
    source: Image
    inner_size: tuple[int, int]  # Of the image that the depthwise layer reads.
    target: Image

    def has_ring(self, m: Machine) -> bool:
        """Unless the depthwise kernel can read the source where it is."""
        whole_vectors = self.source.channels == m.padded(self.middle.outputs) == self.middle.outputs
        return self.head is not None or self.middle.quantized or not whole_vectors

    def slice_unit(self, m: Machine) -> int:
        """The channels that go together when they are shared out."""
        repeats_channels = self.head is None and self.source.channels != self.middle.outputs
        if self.tail is not None or repeats_channels:
            return m.padded(self.middle.outputs)
        return m.lanes if self.head is None else m.panel


def work(emit: Emitter, block: Block) -> Tileable:
    """Its rows are pixels, in whole rows of the target.

    Bands are as tall as the cache allows, and channels are sliced where one row would not fit.
    """
    m, window, target = machine(emit.isa), block.middle.rows, block.target
    inner_height, inner_width = block.inner_size
    channels = m.padded(block.middle.outputs)
    halo = max(window.span - window.stride, 0)
    ring_row = 4 * inner_width * channels
    band_row = 0 if block.tail is None else 4 * target.width * channels
    filters = sum(gemm.filter_size(x, m) for x in (block.head, block.tail) if x is not None)

    units = ceil_div(channels, block.slice_unit(m))
    room = min(m.cache // 2, _MAX_ROOM)
    min_rows = min(ceil_div(48, target.width), target.height)
    min_size = ring_row * min(min_rows * window.stride + halo, inner_height) + band_row * min_rows
    slices = min(ceil_div(min_size + filters, room), units) if block.has_ring(m) else 1

    inner_row = inner_width * m.vectors(channels) * 1.5
    if block.head is not None:
        inner_row = inner_width * gemm.pixel_cycles(block.head, m)
    pixel = depthwise.pixel_cycles(block.middle, m)
    if block.tail is not None:
        pixel += gemm.pixel_cycles(block.tail, m)
    cycles = inner_row * inner_height + pixel * target.height * target.width
    if (min_size + filters) / slices > m.cache:  # Everything is fetched again for each band.
        cycles += (min_size + filters) * target.height / min_rows / FAR_BYTES_PER_CYCLE
    source_size = block.source.height * block.source.row_stride if block.head else 0
    per_row_cut = inner_row * halo + filters / FAR_BYTES_PER_CYCLE
    cost = Cost(cycles, per_row_cut, source_size / FAR_BYTES_PER_CYCLE, slices)
    pixels = target.height * target.width
    grid = Grid(pixels, block.middle.outputs, target.width, block.slice_unit(m), target.batch)

    cut = tiling.choose_cut(grid, cost, emit.threads)
    spare = room * cut.channel_parts - filters - ring_row * halo
    band = max(spare // max(ring_row * window.stride + band_row, 1), min_rows)

    def written(tile: Tile) -> tuple[Span, Span]:
        channels = tile.channels if block.tail is None else Span(0, block.tail.channels)
        return tile.rows.plus(tile.image * pixels), channels

    bands = Bands(band * target.width, target.width)
    work = Tileable(grid, cost, partial(_band_calls, emit, block), bands, written)
    return work.clipped(target.share, target.width)


def _spaced(channels: int, m: Machine) -> int:
    """Whole vectors, and a cache line more where neighbouring pixels would share cache sets."""
    padded = m.padded(channels)
    return padded if padded % 128 else padded + 16


def _band_calls(emit: Emitter, block: Block, tile: Tile) -> Calls:
    m, middle, target, ring = machine(emit.isa), block.middle, block.target, block.source
    band, rows = tile.max_rows // target.width, tile.rows.in_units(target.width)
    before: Calls = []
    after: Calls = []
    if block.has_ring(m):
        format = Format.CENTERED if middle.quantized else Format.FLOAT32
        period = max(min(gemm.reach(middle.rows, band), block.inner_size[0]), 1)
        shape = *block.inner_size, _spaced(max(map(len, tile.slices)), m)
        ring = in_scratch(emit, format, middle.input_zero_point, shape, period, ring=True)
        before = _fill_ring(emit, block, ring, tile)
    if block.tail is not None:
        format = Format.OPERAND if middle.quantized else Format.FLOAT32
        shape = target.height, target.width, _spaced(middle.outputs, m)
        target = in_scratch(emit, format, block.tail.input_zero_point, shape, band)
        after = gemm.Gemm(emit, block.tail, target, block.target, band).calls(tile.image, tile.rows)
    call = depthwise.call(emit, middle, ring, target, tile.image, rows, tile.channels)
    return [*before, call, *after]


def _fill_ring(emit: Emitter, block: Block, ring: Image, tile: Tile) -> Calls:
    """Adds the rows that a band reads and the one before did not, in two parts if they wrap."""
    window, rows = block.middle.rows, tile.rows.in_units(block.target.width)
    needed = gemm.inputs_of(window, rows).plus(-window.before)
    has_previous = minimum(tile.rows.start - tile.first_row, 1)
    filled = has_previous * (needed.start - window.stride + gemm.reach(window, 1))
    new = needed.within(Span(maximum(filled, 0), ring.height))

    def lap_calls(lap: Int) -> Calls:
        some = new.within(Span(lap, lap + 1).times(ring.period))
        return _ring_rows(emit, block, ring, tile, some)

    if ring.period >= ring.height:
        return if_positive(new.size, _ring_rows(emit, block, ring, tile, new))
    return if_positive(new.size, for_each(new.in_units(ring.period), lap_calls))


def _ring_rows(emit: Emitter, block: Block, ring: Image, tile: Tile, rows: Span) -> Calls:
    source, channels = block.source, tile.channels
    if block.head is not None:
        head = gemm.Gemm(emit, block.head, source, ring, ring.period)
        return head.calls(tile.image, rows.times(ring.width), channels.in_units(head.panel))
    copies = block.middle.outputs // source.channels
    first = source.ref.plus(channels.start * machine(emit.isa).element_size(source.format))
    # PackA has the number of channels among its parameters. Slices have at most three sizes.
    sizes = sorted(set(map(len, tile.slices)))
    calls: Calls = []
    for size in sizes:
        pack_a = PackA(source._replace(ref=first, channels=size // copies), ring, copies=copies)
        matches = 1 if len(sizes) == 1 else 1 + minimum(channels.size - size, size - channels.size)
        calls += if_positive(matches, [pack_a.call(tile.image, rows)])
    return calls

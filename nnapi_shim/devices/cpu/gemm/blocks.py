"""Runs a depthwise layer band by band, with the layers around it.

    source -> head -> ring -> depthwise -> band -> tail -> target

The head is any convolution and the tail a pointwise one. The wide images between them never leave
a thread's scratch, where they stay in the format that the next kernel reads. The ring keeps the
rows that the next band needs again, so only the first band of a tile computes a halo.
"""

from __future__ import annotations

from typing import NamedTuple

from nnapi_shim._enums import Format
from nnapi_shim.devices.cpu.emitter import Emitter, split
from nnapi_shim.devices.cpu.gemm import depthwise, gemm
from nnapi_shim.devices.cpu.gemm.images import Image, Staging, in_scratch
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import Machine, machine
from nnapi_shim.devices.cpu.gemm.tiling import (
    FAR_BYTES_PER_CYCLE,
    Grid,
    Work,
    bands,
    choose_grid,
)
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.steps import KernelCall

# Taller bands gain nothing, and a second thread on the core may want the cache too.
_MOST_ROOM = 256 << 10


class Cut(NamedTuple):
    grid: Grid
    band: int  # Rows of the target.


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


def choose_cut(emit: Emitter, block: Block) -> Cut:
    """Bands as tall as the cache allows, and channels in slices where one row would not fit."""
    m, window, target = machine(emit.isa), block.middle.rows, block.target
    inner_height, inner_width = block.inner_size
    channels = m.padded(block.middle.outputs)
    halo = max(window.span - window.stride, 0)
    ring_row = 4 * inner_width * channels
    band_row = 0 if block.tail is None else 4 * target.width * channels
    filters = sum(gemm.filter_size(x, m) for x in (block.head, block.tail) if x is not None)

    units = ceil_div(channels, block.slice_unit(m))
    room = min(m.cache // 2, _MOST_ROOM)
    least_rows = min(ceil_div(48, target.width), target.height)
    least = ring_row * min(least_rows * window.stride + halo, inner_height) + band_row * least_rows
    slices = min(ceil_div(least + filters, room), units) if block.has_ring(m) else 1

    inner_row = inner_width * m.vectors(channels) * 1.5
    if block.head is not None:
        inner_row = inner_width * gemm.pixel_cycles(block.head, m)
    pixel = depthwise.pixel_cycles(block.middle, m)
    if block.tail is not None:
        pixel += gemm.pixel_cycles(block.tail, m)
    cycles = inner_row * inner_height + pixel * target.height * target.width
    if (least + filters) / slices > m.cache:  # Everything is fetched again for each band.
        cycles += (least + filters) * target.height / least_rows / FAR_BYTES_PER_CYCLE
    source_size = block.source.height * block.source.row_stride if block.head else 0
    per_row_cut = inner_row * halo + filters / FAR_BYTES_PER_CYCLE
    work = Work(target.height, units, cycles, per_row_cut, source_size / FAR_BYTES_PER_CYCLE)
    grid = choose_grid(emit, work, block.target.batch, slices)

    spare = room * grid.channel_parts - filters - ring_row * halo
    band = max(spare // max(ring_row * window.stride + band_row, 1), least_rows)
    return Cut(grid, min(band, ceil_div(target.height, grid.row_parts)))


def _spaced(channels: int, m: Machine) -> int:
    """Whole vectors, and a cache line more where neighbouring pixels would share cache sets."""
    padded = m.padded(channels)
    return padded if padded % 128 else padded + 16


class _Pipeline:
    """The scratch and the kernels of a block."""

    def __init__(self, emit: Emitter, block: Block, band: int, widest: int) -> None:
        m = self._machine = machine(emit.isa)
        self._block, self._band = block, band
        middle, target, ring = block.middle, block.target, block.source
        self._head = self._tail = None
        if block.has_ring(m):
            format = Format.CENTERED if middle.quantized else Format.FLOAT32
            rows = max(min(gemm.reach(middle.rows, band), block.inner_size[0]), 1)
            shape = *block.inner_size, _spaced(widest, m)
            ring = in_scratch(emit, format, middle.input_zero_point, shape, rows, ring=True)
        if block.head is not None:
            self._head = gemm.Gemm(emit, block.head, block.source, ring, ring.period)
        if block.tail is not None:
            format = Format.OPERAND if middle.quantized else Format.FLOAT32
            shape = target.height, target.width, _spaced(middle.outputs, m)
            target = in_scratch(emit, format, block.tail.input_zero_point, shape, band)
            self._tail = gemm.Gemm(emit, block.tail, target, block.target, band)
        self._ring = ring
        self._middle = depthwise.Depthwise(emit, middle, ring, target)

    def tile(self, image: int, rows: range, channels: range) -> list[KernelCall]:
        window, period = self._block.middle.rows, self._ring.period
        calls, filled = [], 0
        for band in bands(rows, self._band):
            top = band.start * window.stride - window.before
            end = min(top + gemm.reach(window, len(band)), self._ring.height)
            filled = max(filled, top)
            while period and filled < end:
                stop = min(end, filled - filled % period + period)
                calls += self._fill_ring(image, range(filled, stop), channels)
                filled = stop
            calls.append(self._middle.call(image, band, channels))
            if self._tail is not None:
                calls += self._tail.calls(image, band, self._tail.panels)
        return calls

    def _fill_ring(self, image: int, rows: range, channels: range) -> list[KernelCall]:
        m, source = self._machine, self._block.source
        if self._head is not None:
            panel = self._head.panel
            panels = range(channels.start // panel, ceil_div(channels.stop, panel))
            return self._head.calls(image, rows, panels)
        copies = self._block.middle.outputs // source.channels
        first = source.ref.plus(channels.start * m.element_size(source.format))
        source = source._replace(ref=first, channels=len(channels) // copies)
        return [Staging(source, self._ring, copies=copies).call(image, rows)]


def run_block(emit: Emitter, block: Block, cut: Cut) -> None:
    unit = block.slice_unit(machine(emit.isa))
    slices = split(block.middle.outputs, cut.grid.channel_parts, unit)
    pipeline = _Pipeline(emit, block, cut.band, max(map(len, slices)))
    emit.run_tiles(
        [
            pipeline.tile(image, rows, channels)
            for image in range(block.target.batch)
            for rows in split(block.target.height, cut.grid.row_parts)
            for channels in slices
        ]
    )

"""Runs attention a few queries at a time, so that their scores never leave a thread's scratch."""

from collections.abc import Iterator
from typing import Any

from nnapi_shim.devices.cpu.emit.products import pack_product
from nnapi_shim.devices.cpu.emitter import Emitter, emits, split
from nnapi_shim.devices.cpu.gemm import gemm
from nnapi_shim.devices.cpu.gemm.images import Image, in_scratch
from nnapi_shim.devices.cpu.gemm.machine import machine
from nnapi_shim.devices.cpu.gemm.tiling import bands
from nnapi_shim.devices.cpu.passes.attention import Attention
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.steps import KernelCall, Tiles
from nnapi_shim.primitives.storage import Reshape

# Each band fetches all keys and values, which fewer queries than this do not repay.
_LEAST_ROWS = 96
# Of one head. A plan has calls for each, and longer sequences gain nothing from more.
_MOST_BANDS = 32


def _rectangles(cells: range, width: int) -> Iterator[tuple[range, range]]:
    """The rows and columns of at most three that cover consecutive cells of a grid."""
    while cells:
        row, column = divmod(cells.start, width)
        height = 1 if column else max(len(cells) // width, 1)
        columns = range(column, min(column + len(cells), width))
        yield range(row, row + height), columns
        cells = cells[height * len(columns) :]


class _Stage:
    """The kernel that a node would run on all scores, applied to a band of them."""

    def __init__(
        self, emit: Emitter, node: Node[Any], scores: Tensor, source: Image, target: Image
    ) -> None:
        with emit.block() as steps:
            emit.node(node)
        (step,) = steps
        assert isinstance(step, Tiles)
        self._call = step.tiles[-1][-1]  # It ends where the kernel's grid does.
        self._width = self._call.channels.stop
        self._cell = scores.size // (self._call.rows.stop * self._width)  # In scores.
        self._bands = {emit.ref(scores): source, emit.ref(node.output): target}

    def calls(self, rows: range, keys: int) -> Iterator[KernelCall]:
        """The rows are counted through all heads."""
        args = tuple(
            self._bands[ref].origin(0, rows.start) if ref in self._bands else ref
            for ref in self._call.args
        )
        cells = range(rows.start * keys // self._cell, rows.stop * keys // self._cell)
        for down, across in _rectangles(cells, self._width):
            yield self._call._replace(args=args, rows=down, channels=across)


@emits(Attention)
def _attention(emit: Emitter, node: Node[Attention]) -> None:
    first, *middle, last = node.op.parts
    scoring, mixing = pack_product(emit, first), pack_product(emit, last)
    heads, rows, keys = scoring.source.batch, scoring.source.height, scoring.layer.outputs
    m, (unit, _) = machine(emit.isa), gemm.register_tile(emit, scoring.layer, rows)
    cycles = heads * rows * sum(gemm.pixel_cycles(each.layer, m) for each in (scoring, mixing))
    fitting = m.cache // 4 // scoring.target.row_stride
    most = max(fitting, _LEAST_ROWS, ceil_div(rows, _MOST_BANDS))
    shares = split(rows, ceil_div(emit.tile_count(cycles), heads), unit)
    cuts = [bands(share, most, unit) for share in shares]
    tallest = max(len(band) for cut in cuts for band in cut)

    # An element-wise kernel may not work in place, so the stages take turns with two buffers.
    shape, format = (rows, 1, keys), scoring.target.format
    source, target = (in_scratch(emit, format, 0, shape, tallest) for _ in range(2))
    score = gemm.Gemm(emit, scoring.layer, scoring.source, source, tallest, packed=scoring.packed)
    stages, scores = [], first.output
    for part in middle:
        if not isinstance(part.op, Reshape):
            stages.append(_Stage(emit, part, scores, source, target))
            source, target = target, source
        scores = part.output
    mix = gemm.Gemm(emit, mixing.layer, source, mixing.target, tallest, packed=mixing.packed)

    def calls(head: int, band: range) -> Iterator[KernelCall]:
        yield from score.calls(head, band, score.panels)
        for stage in stages:
            yield from stage.calls(
                range(head * rows, (head + 1) * rows)[band.start : band.stop], keys
            )
        yield from mix.calls(head, band, mix.panels)

    emit.run_tiles(
        [
            [call for band in cut for call in calls(head, band)]
            for head in range(heads)
            for cut in cuts
        ]
    )

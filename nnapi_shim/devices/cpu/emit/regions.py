"""Regions: an instruction list alone, or chained to an anchor's work while a band is in cache."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from nnapi_shim.devices.cpu.emit.convolution import convolution_work
from nnapi_shim.devices.cpu.emit.program import Program, compile_program, elementwise_work
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.passes.regions import computes, row_length
from nnapi_shim.devices.cpu.passes.stages import stages_of
from nnapi_shim.devices.cpu.tiling import Bands, Cost, Grid, Tile, Tileable, choose_cut
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.plan.steps import Calls
from nnapi_shim.primitives.movement import Pad
from nnapi_shim.primitives.region import Region

_BAND_BYTES = 64 << 10  # With the other operands, it stays in the second-level cache.
_MIN_SLICE_BYTES = 128
_MIN_GEMM_ROWS = 192  # Each band reads all weights again.


def _without_pads(emit: Emitter, nodes: Sequence[Node[Any]]) -> list[Node[Any]]:
    """Only a GEMM's epilogue reads through a Pad, so any other is a step of its own."""
    for node in nodes:
        if isinstance(node.op, Pad):
            emit.node(node)
    return [node for node in nodes if not isinstance(node.op, Pad)]


def _has_long_rows(emit: Emitter, work: Tileable, result: Tensor, channels: int) -> bool:
    """Whole rows run as one. A narrow slice of each would spend its time in the loops' tails."""
    parts = choose_cut(work.grid, work.cost, emit.threads).channel_parts
    return parts == 1 or channels * result.dtype.itemsize // parts >= _MIN_SLICE_BYTES


def _after_product(
    emit: Emitter,
    product: Callable[[], Tileable | None],
    result: Tensor,
    channels: int,
    epilogue: Sequence[Node[Any]],
) -> Tileable | None:
    """The product writes `result`, in rows of so many channels, and the epilogue reads it."""
    if epilogue and epilogue[-1].output.type.nbytes == result.type.nbytes:
        emit.place(result, emit.ref(epilogue[-1].output))  # The epilogue works in place.
    epilogue, work = _without_pads(emit, epilogue), product()
    if not any(map(computes, epilogue)):
        return work
    written = work.written if work and _has_long_rows(emit, work, result, channels) else None
    program = compile_program(epilogue, channels) if written else None
    if work is None or written is None or program is None:
        emit.run(work)
        return elementwise_work(emit, epilogue)
    if work.bands and work.bands.unit == 1:  # A plain matrix may come as one band, too tall.
        height = max(_BAND_BYTES // (channels * result.dtype.itemsize), _MIN_GEMM_ROWS)
        if height < work.grid.rows <= work.bands.rows:
            work = work._replace(bands=Bands(height, work.grid.row_unit))
    rest = program.work(emit)
    return work.then(lambda tile: rest.over(*written(tile)), rest.cost.cycles)


def _around_rows(emit: Emitter, region: Region, anchor: Node[Any]) -> Tileable | None:
    """Around a reduction of rows. What the anchor reads and writes stays in scratch."""
    prologue, epilogue = (_without_pads(emit, each) for each in (region.prologue, region.epilogue))
    before, after = _row_program(prologue), _row_program(epilogue)
    if before is None:
        for node in prologue:
            emit.node(node)
    if epilogue and not any(map(computes, epilogue)):
        emit.place(anchor.output, emit.ref(epilogue[-1].output))
        epilogue = []
    x = anchor.inputs[0]
    rows = x.size // row_length(anchor)
    staged = [x] * bool(before) + [anchor.output] * bool(after)

    def works() -> list[Tileable]:
        each = before and before.work(emit), emit.tileable(anchor), after and after.work(emit)
        return [work for work in each if work]

    def calls(tile: Tile) -> Calls:
        for tensor in staged:
            size = tensor.type.nbytes // rows
            emit.place(tensor, emit.scratch(tile.max_rows * size).plus(-size * tile.rows.start))
        made: Calls = []
        for work in works():
            made += work.over_cells(tile.rows.times(work.grid.rows * work.grid.channels // rows))
        return made

    cost = Cost(sum(work.cost.cycles for work in works()))
    bands = Bands(max(_BAND_BYTES // (x.type.nbytes // rows), 1), 1)
    chain = Tileable(Grid(rows), cost, calls, bands).clipped(emit.share(anchor.output))
    if after or not epilogue:
        return chain
    emit.run(chain)
    return elementwise_work(emit, epilogue)


def _row_program(nodes: Sequence[Node[Any]]) -> Program | None:
    program = compile_program(nodes) if any(map(computes, nodes)) else None
    return program if program and program.is_in_order else None


@emits(Region)
def _region(emit: Emitter, node: Node[Region]) -> Tileable | None:
    region, anchor = node.op, node.op.anchor
    if anchor is None:
        return elementwise_work(emit, _without_pads(emit, region.epilogue))
    if row_length(anchor):
        return _around_rows(emit, region, anchor)
    stages, rest = stages_of(node)
    if not stages:
        y = anchor.output
        return _after_product(emit, partial(emit.tileable, anchor), y, y.shape[-1], region.epilogue)
    product, last = partial(convolution_work, emit, stages), stages[-1]
    return _after_product(emit, product, last.result, last.node.output.shape[-1], rest)

"""Runs attention a few queries at a time, so that their scores never leave a thread's scratch."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from nnapi_shim.devices.cpu.emit.products import pack_product
from nnapi_shim.devices.cpu.emit.program import compile_program
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.gemm import gemm
from nnapi_shim.devices.cpu.gemm.images import in_scratch
from nnapi_shim.devices.cpu.gemm.machine import machine
from nnapi_shim.devices.cpu.passes.attention import Attention
from nnapi_shim.devices.cpu.passes.regions import MAX_NODES, computes
from nnapi_shim.devices.cpu.tiling import Bands, Cost, Grid, Tile, Tileable
from nnapi_shim.graph import Node
from nnapi_shim.plan.steps import Calls
from nnapi_shim.primitives.reduction import Softmax
from nnapi_shim.primitives.region import Region

# Each band fetches all keys and values, which fewer queries than this do not repay.
_MIN_BAND_ROWS = 96


def _with_regions(chain: Sequence[Node[Any]]) -> Iterator[Node[Any]]:
    """Neighbouring element-wise nodes become one, where one program can compute them."""
    for is_elementwise, group in itertools.groupby(chain, lambda node: node.op.is_elementwise):
        nodes = tuple(group)
        fits = is_elementwise and len(nodes) <= MAX_NODES and any(map(computes, nodes))
        yield from [Region((), None, nodes).as_node()] if fits and compile_program(nodes) else nodes


@emits(Attention)
def _attention(emit: Emitter, node: Node[Attention]) -> Tileable:
    """Its batch is the heads, and its rows are the queries."""
    first, *middle, last = node.op.inner_nodes()
    scoring, mixing = pack_product(emit, first), pack_product(emit, last)
    heads, rows, keys = scoring.source.batch, scoring.source.height, scoring.layer.outputs
    m, (mr, _) = machine(emit.isa), gemm.register_tile(emit, scoring.layer, rows)

    def calls(tile: Tile) -> Calls:
        shape, format, band = (rows, 1, keys), scoring.target.format, tile.max_rows
        scores, spare = (in_scratch(emit, format, 0, shape, band) for _ in range(2))
        score = gemm.Gemm(emit, scoring.layer, scoring.source, scores, band, packed=scoring.packed)
        made = score.calls(tile.image, tile.rows)

        among_heads = tile.rows.plus(tile.image * rows)
        emit.place(first.output, scores.origin(0, among_heads.start))
        for part in _with_regions(middle):
            if isinstance(part.op, Softmax):  # It alone cannot work in place.
                scores, spare = spare, scores
            emit.place(part.output, scores.origin(0, among_heads.start))
            if work := emit.tileable(part):
                # A cell of its grid is one score or, for a softmax, a row of them.
                cells_in_row = work.grid.rows * work.grid.channels // (heads * rows)
                made += work.over_cells(among_heads.times(cells_in_row))

        mix = gemm.Gemm(emit, mixing.layer, scores, mixing.target, band, packed=mixing.packed)
        return made + mix.calls(tile.image, tile.rows)

    cycles = rows * sum(gemm.pixel_cycles(each.layer, m) for each in (scoring, mixing))
    height = max(m.cache // 4 // scoring.target.row_stride, _MIN_BAND_ROWS)
    return Tileable(Grid(rows, 1, mr, batch=heads), Cost(cycles), calls, Bands(height, mr))

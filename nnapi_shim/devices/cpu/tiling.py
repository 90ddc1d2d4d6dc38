"""The tiler: cuts work into tiles for the threads, and tiles into bands for the cache.

A handler describes its work as a `Tileable`. The tiler asks once for the calls of a band whose
position is an index expression, and C runs that one template at every position of the grid.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache

from nnapi_shim._record import NamedTuple
from nnapi_shim.numerics.rounding import ceil_div, round_up
from nnapi_shim.plan.indices import TILE, Int, Share, Span, divide_up, maximum, minimum, unravel
from nnapi_shim.plan.steps import Calls, for_each, if_positive

# Handing a tile to another thread costs about this many cycles, so none is made smaller.
MIN_TILE_CYCLES = 6000
# More tiles than threads lets the others make up for one that falls behind.
TILES_PER_THREAD = 4
# Fewer bytes of weights are packed before a sleeping thread has woken.
_MIN_PACKED_BYTES = 128 << 10


class Grid(NamedTuple):
    """An iteration space of [batch, rows, channels], which may be cut at multiples of the units."""

    rows: int = 1
    channels: int = 1
    row_unit: int = 1
    channel_unit: int = 1
    batch: int = 1
    # Neighbouring tiles, which one thread takes, share their channels instead of their rows.
    channel_major: bool = False

    @property
    def row_units(self) -> int:
        return ceil_div(self.rows, self.row_unit)

    @property
    def channel_units(self) -> int:
        return ceil_div(self.channels, self.channel_unit)


class Cost(NamedTuple):
    """The cycles of one image of the batch, as a function of how it is cut."""

    cycles: float
    per_row_cut: float = 0  # What each range of rows does again: a halo, and reading the filter.
    per_channel_cut: float = 0  # Likewise: reading the input.
    min_channel_parts: int = 1  # With fewer, a band would not fit the cache.
    # Each thread should get one tile with few channels, whose weights then stay in its cache.
    weight_stationary: bool = False


class Cut(NamedTuple):
    row_parts: int
    channel_parts: int
    cycles: float  # Until the last thread is done.


class Bands(NamedTuple):
    """A tile runs as equal bands of about `rows` at most, which meet at multiples of `unit`."""

    rows: int
    unit: int


class Tile(NamedTuple):
    """A position in a grid: a tile or, where there are bands, one band of it."""

    image: Int
    rows: Span
    channels: Span
    first_row: Int  # Of the tile's first band.
    # For sizing scratch: what `rows.size` never exceeds, and every value of `channels`.
    max_rows: int
    slices: Sequence[range]


class Tileable(NamedTuple):
    grid: Grid
    cost: Cost
    calls: Callable[[Tile], Calls]  # Asked once, so it may take scratch and pack weights.
    bands: Bands | None = None
    # The rows and channels that `calls` finishes, of the result as one [pixels, channels] matrix.
    # None if they are no rectangle, or the handler does not say.
    written: Callable[[Tile], tuple[Span, Span]] | None = None
    # How many images, rows and channels of the grid a run needs, if extents decide that.
    needed: tuple[Int, Int, Int] | None = None

    def clipped(self, share: Share | None, row_unit: int = 1) -> Tileable:
        """Without the padding, if the images and then the rows compute the result in its order."""
        grid = self.grid
        if share is None:
            return self
        if grid.batch > 1:
            return self._replace(needed=(share.of(grid.batch), grid.rows, grid.channels))
        rows = share.of(grid.rows // row_unit) * row_unit
        return self._replace(needed=(1, rows, grid.channels))

    def clipped_cells(self, share: Share | None) -> Tileable:
        """Likewise if the channels are in order too."""
        if share is None or self.grid.rows > 1:
            return self.clipped(share)
        return self._replace(needed=(1, 1, share.of(self.grid.channels)))

    def then(self, calls: Callable[[Tile], Calls], cycles: float = 0) -> Tileable:
        """With more calls after those of each band. `cycles` is their total."""
        cost = self.cost._replace(cycles=self.cost.cycles + cycles / self.grid.batch)
        return self._replace(cost=cost, calls=lambda tile: [*self.calls(tile), *calls(tile)])

    def over(self, rows: Span, channels: Span) -> Calls:
        """The calls for a range that other work's tile decides. For a grid without a batch."""
        grid = self.grid
        return self.calls(Tile(0, rows, channels, rows.start, grid.rows, [range(grid.channels)]))

    def over_cells(self, cells: Span) -> Calls:
        """Likewise for consecutive cells of the grid, which are at most three rectangles."""
        width = self.grid.channels
        if self.grid.rows == 1:
            return self.over(Span(0, 1), cells)
        if cells.start % width == 0 and cells.stop % width == 0:
            return self.over(cells.in_units(width), Span(0, width))

        def in_one_row(some: Span) -> Calls:
            row = some.start // width
            return if_positive(some.size, self.over(Span(row, row + 1), some.plus(-row * width)))

        whole = Span(divide_up(cells.start, width), cells.stop // width)
        head = Span(cells.start, minimum(whole.start * width, cells.stop))
        tail = Span(maximum(whole.stop * width, head.stop), cells.stop)
        middle = if_positive(whole.size, self.over(whole, Span(0, width)))
        return [*in_one_row(head), *middle, *in_one_row(tail)]


def _tiles_worth(cycles: float, threads: int) -> int:
    limit = 1 if threads == 1 else threads * TILES_PER_THREAD
    worth = max(min(int(cycles / MIN_TILE_CYCLES), limit), 1)
    return worth if worth < threads else worth - worth % threads


def packing_threads(size: int, threads: int) -> int:
    return min(size // _MIN_PACKED_BYTES, threads)


@lru_cache(maxsize=256)  # Layers repeat, and each is judged in several ways.
def choose_cut(grid: Grid, cost: Cost, threads: int) -> Cut:
    """Where cuts cost nothing, rows are cut first. Otherwise it is the quickest cut."""
    height, width, batch = grid.row_units, grid.channel_units, grid.batch
    count = ceil_div(_tiles_worth((cost.cycles + cost.per_row_cut) * batch, threads), batch)

    def estimate(rows: int, slices: int) -> Cut:
        rows, slices = min(rows, height), min(max(slices, cost.min_channel_parts), width)
        row_share = ceil_div(height, rows) / height
        tile = ceil_div(width, slices) / width * (cost.cycles * row_share + cost.per_row_cut)
        tile += cost.per_channel_cut * row_share
        return Cut(rows, slices, tile * ceil_div(batch * rows * slices, threads))

    if cost.weight_stationary:
        count = min(count, threads)
        return estimate(count // min(count, width), count)
    if count == 1 or not (cost.per_row_cut or cost.per_channel_cut):
        return estimate(count, count // min(count, height))
    cuts = (
        estimate(rows, slices)
        for rows in range(1, min(count, height) + 1)
        for slices in {1, ceil_div(min(count, threads), rows), count // rows}
    )
    # Among near equals the finest wins, since it forgives a slow thread.
    share = batch / threads
    return min(cuts, key=lambda c: c.cycles * (1 + 0.06 / (c[0] * c[1] * share + 1)))


def _part(size: Int, unit: int, number: Int, parts: int) -> Span:
    if parts == 1:
        return Span(0, size)
    start, stop = Span(0, divide_up(size, unit)).part(number, parts).times(unit)
    return Span(start, minimum(stop, size) if size % unit != 0 else stop)


def split(size: int, unit: int, parts: int) -> list[range]:
    """Every range that a cut into so many parts gives."""
    cuts = [min(ceil_div(size, unit) * i // parts * unit, size) for i in range(parts + 1)]
    return list(itertools.starmap(range, itertools.pairwise(cuts)))


def _tile_calls(work: Tileable, cut: Cut, position: Int) -> Calls:
    grid = work.grid
    if grid.channel_major:
        image, column, row = unravel(position, (grid.batch, cut.channel_parts, cut.row_parts))
    else:
        image, row, column = unravel(position, (grid.batch, cut.row_parts, cut.channel_parts))
    images, height, width = work.needed or (grid.batch, grid.rows, grid.channels)
    rows = _part(height, grid.row_unit, row, cut.row_parts)
    channels = _part(width, grid.channel_unit, column, cut.channel_parts)
    max_rows = min(ceil_div(grid.row_units, cut.row_parts) * grid.row_unit, grid.rows)
    slices = split(grid.channels, grid.channel_unit, cut.channel_parts)
    tile = Tile(image, rows, channels, rows.start, max_rows, slices)
    if work.needed is None:
        return _band_calls(work, tile)
    return if_positive(
        minimum(images - image, minimum(rows.size, channels.size)), _band_calls(work, tile)
    )


def _band_calls(work: Tileable, tile: Tile) -> Calls:
    if work.bands is None:
        return work.calls(tile)

    grid, rows, max_rows = work.grid, tile.rows, tile.max_rows
    height, unit = work.bands
    starts_aligned = rows.start % unit == 0
    if min(max_rows + (0 if starts_aligned else unit - 1), grid.rows) <= height:
        return work.calls(tile)
    units = rows.in_units(unit)
    count = divide_up(rows.stop - units.start * unit, height)

    def band_calls(number: Int) -> Calls:
        band = units.part(number, count).times(unit)
        if not (starts_aligned and rows.stop % unit == 0):
            band = band.within(rows)
        return work.calls(tile._replace(rows=band, max_rows=min(round_up(height, unit), max_rows)))

    return for_each(Span(0, count), band_calls)


def tile(works: Sequence[Tileable], threads: int) -> tuple[int, Calls]:
    """How many tiles one step of independent works has, and the calls of each.

    A tile takes the same share of every work, so that interleaved outputs meet in one core's cache.
    """
    total = sum(work.cost.cycles * work.grid.batch for work in works)
    costs = [work.cost._replace(cycles=total / work.grid.batch) for work in works]
    cuts = [choose_cut(work.grid, cost, threads) for work, cost in zip(works, costs, strict=True)]
    shares = [w.grid.batch * math.prod(cut[:2]) for w, cut in zip(works, cuts, strict=True)]
    count = max(min(_tiles_worth(total, threads), sum(shares)), *shares)
    calls: Calls = []
    first = 0  # Works with fewer shares than there are tiles take turns.
    for work, cut, share in zip(works, cuts, shares, strict=True):
        position = (TILE - first) % count if first else TILE
        own = _tile_calls(work, cut, position)
        calls += own if share == count else if_positive(share - position, own)
        first = (first + share) % count
    return count, calls

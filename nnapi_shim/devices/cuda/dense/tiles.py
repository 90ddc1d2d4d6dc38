"""How `dense.cu` cuts a product among blocks and warps, and a model of the time that each takes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from nnapi_shim.devices.cuda.dense.formats import Format, Method
from nnapi_shim.devices.cuda.target import THREAD_REGISTERS, Gpu
from nnapi_shim.devices.cuda.thread_groups import WARP
from nnapi_shim.numerics.rounding import ceil_div, round_up

FEW_ROWS = 8  # A product with no more is a GEMV.

_ROWS = (1, 2, 4, 8, 16, 32, 64)
_WARPS = (4, 8, 16)
_WARP_COLUMNS = (16, 32)
_STATIC_SHARED_BYTES = 1024
_MAX_ROW_VALUES = 64  # That a thread holds.
_MAX_STEPS = 10  # They are unrolled.
_MAX_SPLIT_TERMS = 512  # That tensor cores add up, truncating, where float32's precision is due.


class Product(NamedTuple):
    """All that the choice of a tile depends on."""

    format: Format
    method: Method
    rows: int
    columns: tuple[int, ...]  # Of each matrix.
    depth: int
    is_normed: bool = False


class Tile(NamedTuple):
    product: Product
    rows: int
    warp_columns: int
    warps_across: int
    warps_deep: int  # The warps that share out the depth of the same sums.
    run: int  # The weights that a lane loads at once. Four runs are a warp's step.
    steps: int  # Of a warp in a slab.

    @property
    def columns(self) -> int:
        return self.warps_across * self.warp_columns

    @property
    def threads(self) -> int:
        return WARP * self.warps_across * self.warps_deep

    @property
    def blocks(self) -> int:
        across = sum(ceil_div(each, self.columns) for each in self.product.columns)
        return across * ceil_div(self.product.rows, self.rows)

    @property
    def slab(self) -> int:
        """The depth of the rows that shared memory holds."""
        step = 4 * self.run
        return min(self.steps * self.warps_deep * step, round_up(self.product.depth, step))

    @property
    def slabs(self) -> int:
        return ceil_div(self.product.depth, self.slab)

    @property
    def lines(self) -> int:
        return self.rows * self.product.method.parts

    @property
    def line_bytes(self) -> int:
        """An odd multiple of 64, so that two lines are read together from different banks."""
        return self.slab * (4 if self.product.method is Method.FMA else 2) | 64

    @property
    def shared_bytes(self) -> int:
        """The lines and the norm's constants, and then in their place the sums."""
        norm = 8 * self.product.depth * self.product.is_normed
        sums = self.warps_deep * self.lines * (self.columns + 4) * 4
        return max(self.lines * self.line_bytes + norm, sums)

    @property
    def row_values(self) -> int:
        """That a thread holds."""
        return round_up(ceil_div(self.slab * self.rows, self.threads), self.product.format.piece)

    @property
    def registers(self) -> int:
        """Of a thread, roughly."""
        format, method, columns = self.product.format, self.product.method, self.warp_columns // 8
        weights = self.steps * columns * (self.run * format.element.bits // 32 + bool(format.block))
        sums = columns * (self.lines if method is Method.FMA else 2 * ceil_div(self.lines, 8))
        if self.slabs == 1:
            norm = 8 * ceil_div(self.product.depth, 4 * self.threads) * self.product.is_normed
            return 32 + weights + max(self.row_values + norm, sums)
        return 40 + weights + self.row_values + sums * (1 if method is Method.HALF else 2)

    def resident_blocks(self, gpu: Gpu) -> int:
        return gpu.occupancy(self.threads, self.registers, self.shared_bytes + _STATIC_SHARED_BYTES)


def candidates(product: Product, gpu: Gpu) -> Iterator[Tile]:
    most = min(2 * product.rows - 1, FEW_ROWS if product.method is Method.FMA else _ROWS[-1])
    heights = [rows for rows in _ROWS if min(product.rows, FEW_ROWS) <= rows <= most]
    runs = product.format.runs(product.depth)[-2:]
    for rows, width, warps, run in itertools.product(heights, _WARP_COLUMNS, _WARPS, runs):
        for deep in (n for n in (1, 2, 4, 8, 16) if n <= warps):
            # The longest slab that fits, evened out.
            whole = ceil_div(product.depth, 4 * run * deep)
            for steps in range(min(whole, _MAX_STEPS), 0, -1):
                even = ceil_div(whole, ceil_div(whole, steps))
                tile = Tile(product, rows, width, warps // deep, deep, run, even)
                if _fits(tile, gpu):
                    if tile.slabs == 1 or not product.is_normed:
                        yield tile
                    break


def _fits(tile: Tile, gpu: Gpu) -> bool:
    if tile.product.method is Method.SPLIT and 4 * tile.run * tile.steps > _MAX_SPLIT_TERMS:
        return False
    is_small = tile.row_values <= _MAX_ROW_VALUES and tile.registers <= THREAD_REGISTERS - 30
    return is_small and tile.resident_blocks(gpu) > 0


def cycles(tile: Tile, gpu: Gpu) -> float:
    """A multiprocessor is either kept busy by all its blocks, or waits for a few in a row.

    The numbers were fitted to the times of about 600 pairs of a product and a tile on Hopper.
    """
    product, warps, slabs = tile.product, tile.threads // WARP, tile.slabs
    weights, results = tile.columns * slabs * tile.slab, tile.rows * tile.columns
    if product.method is Method.FMA:
        multiplying = 0.02 + 0.004 * tile.lines
    else:
        multiplying = 0.02 + round_up(tile.lines, 8) * (0.00034 + 0.012 / tile.warp_columns)
    fetching = 0.0005 * product.format.element.bits
    fetching += 0.1 * (1 + bool(product.format.block)) / tile.run

    busy = weights * (multiplying + fetching) + 0.083 * tile.rows * product.depth
    busy += 0.1 * results * tile.warps_deep + 33 * warps
    own_weights = tile.steps * tile.run * tile.warp_columns
    waiting = slabs * (1300 + 6.5 * tile.row_values + 12 * multiplying * own_weights)
    waiting += results / warps

    share = ceil_div(tile.blocks, gpu.multiprocessors)
    return math.hypot(share * busy, ceil_div(share, tile.resident_blocks(gpu)) * waiting)


@lru_cache(maxsize=1024)
def quickest(product: Product, gpu: Gpu) -> Tile | None:
    """None only for a norm of rows that are too long for a block."""
    return min(candidates(product, gpu), key=lambda tile: cycles(tile, gpu), default=None)

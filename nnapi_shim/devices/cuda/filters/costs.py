"""A model of the time that a GEMM takes with each tile."""

import math
from functools import lru_cache

from nnapi_shim.devices.cuda.filters.tiles import (
    GROUP_ROWS,
    STEP_BYTES,
    Method,
    Product,
    Tile,
    candidates,
)
from nnapi_shim.devices.cuda.target import Gpu
from nnapi_shim.numerics.rounding import ceil_div

_LAUNCH_CYCLES = 1200
_READER_CYCLES = 500  # A tile that comes through a reader is waited for.

# For one step of 16 x 8 sums: of a busy multiprocessor, and of a warp that is alone.
_FRAGMENT_CYCLES = {
    Method.FMA: (15, 36),
    Method.SPLIT: (6.7, 17),
    Method.HALF: (1, 1.4),
    Method.INT8: (1, 1.4),
}


def _warp_cycles(product: Product, tile: Tile, gpu: Gpu) -> float:
    """A multiprocessor is either kept busy by all its blocks, or waits for a few in a row.

    The numbers were fitted to the times of about 2500 pairs of a layer and a tile on Hopper.
    """
    count = tile.count(product)
    steps = count * tile.depth_bytes / STEP_BYTES / tile.warps_deep  # Of each warp.
    fragments, results = tile.warp_rows * tile.warp_columns / 128, tile.rows * tile.columns
    warps, loads = tile.warps, count * tile.loads(product)
    throughput, latency = _FRAGMENT_CYCLES[product.method]

    multiplying = warps * steps * fragments * throughput
    moving = warps * (0.23 * steps * (tile.warp_rows + tile.warp_columns) + 5.8 * loads)
    moving += 0.65 * count * (tile.rows + tile.columns) * ceil_div(tile.depth_bytes, 128)
    busy = (
        math.hypot(multiplying, moving) + results * (0.016 + 0.076 * tile.warps_deep) + 23 * warps
    )

    lines = ceil_div(tile.rows * tile.lanes(tile.rows, product.a_run_bytes), tile.threads)
    waiting = 38 * lines + 730 * (count / tile.ahead(product) - 1) + 140 * count + 3 * loads
    waiting += steps * (32 + fragments * latency) + 18 * results / tile.threads
    waiting += _READER_CYCLES * count * (not product.is_copied)

    share, waves, is_alone = _waves(product, tile, gpu)
    return math.hypot(share * busy, waves * waiting) + _LAUNCH_CYCLES * is_alone


def _warpgroup_cycles(product: Product, tile: Tile, gpu: Gpu) -> float:
    """Likewise, from about 850 pairs. What keeps a multiprocessor busy is its shared memory.

    Each warpgroup reads all of b's tile, so that takes longer than the arithmetic does.
    """
    count, loads = tile.count(product), tile.loads(product)
    read_bytes = tile.rows / GROUP_ROWS * (GROUP_ROWS + tile.columns) * tile.depth_bytes
    moving = count * (0.0107 * read_bytes + 5.9 * tile.warps * loads)

    results = min(tile.rows, product.rows) * min(tile.columns, product.columns)
    is_split = tile.blocks_deep > 1
    each = 0.13 / tile.blocks_deep + 0.19 * is_split + (not tile.is_direct) * 1.2 / product.y_run
    finishing = results * each

    turn = 180 + _READER_CYCLES * (not product.is_copied) + 36 * loads * (product.a_run_bytes < 16)
    turn += 0.0058 * tile.columns * tile.depth_bytes * (not tile.lag(product))
    waiting = 560 * (count / tile.ahead(product) - 1) + count * turn + 0.43 * finishing

    share, waves, is_alone = _waves(product, tile, gpu)
    total = math.hypot(share * (moving + finishing), waves * waiting + 1800 * (waves - 1))
    return total + 760 * is_split + _LAUNCH_CYCLES * is_alone


def _waves(product: Product, tile: Tile, gpu: Gpu) -> tuple[int, int, bool]:
    """A multiprocessor's blocks, in how many waves, and whether they must wait to start.

    They must if they take over half of the shared memory, which the kernel before may still have.
    """
    share = ceil_div(tile.blocks(product), gpu.multiprocessors)
    waves = ceil_div(share, tile.resident_blocks(product.method, gpu))
    taken = share * (tile.shared_bytes + gpu.reserved_shared_bytes)
    return share, waves, taken > gpu.shared_bytes / 2


def cycles(product: Product, tile: Tile, gpu: Gpu) -> float:
    return (_warpgroup_cycles if tile.has_warpgroups else _warp_cycles)(product, tile, gpu)


@lru_cache(maxsize=1024)
def quickest(product: Product, gpu: Gpu) -> dict[str, Tile]:
    """The best tile of each size, the quickest first."""
    tiles: dict[str, Tile] = {}
    for tile in sorted(candidates(product, gpu), key=lambda tile: cycles(product, tile, gpu)):
        tiles.setdefault(tile.name, tile)
    return tiles

"""How a GEMM is cut among blocks and warps, and a model of the time that each cut takes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim.devices.cuda.target import REGISTERS, THREAD_REGISTERS, Gpu
from nnapi_shim.devices.cuda.thread_groups import WARP
from nnapi_shim.numerics.rounding import ceil_div

STEP_BYTES = 32  # The depth of one instruction of the tensor cores.

_LAUNCH_CYCLES = 1200


class Method(Enum):
    """How sums are computed. `gemm_sums.cuh` has the same names."""

    FMA = "fma"
    SPLIT = "3xtf32"
    HALF = "half"
    INT8 = "int8"

    @property
    def element(self) -> np.dtype[Any]:
        """Of the operands in shared memory."""
        return np.dtype({Method.HALF: "float16", Method.INT8: "int8"}.get(self, "float32"))


class Product(NamedTuple):
    """All that the choice of a tile depends on."""

    method: Method
    matrices: int
    rows: int
    columns: int
    depth_bytes: int
    a_run_bytes: int  # What one load moves.
    b_run_bytes: int


class Tile(NamedTuple):
    rows: int
    columns: int
    warp_rows: int
    warp_columns: int
    warps_deep: int  # The warps that share out the depth of the same sums.
    depth_bytes: int
    stages: int  # The tiles of each operand that shared memory holds.

    @property
    def name(self) -> str:
        return f"{self.rows}x{self.columns}"

    @property
    def warps(self) -> int:
        return self.rows // self.warp_rows * (self.columns // self.warp_columns) * self.warps_deep

    @property
    def threads(self) -> int:
        return WARP * self.warps

    @property
    def shared_bytes(self) -> int:
        """The operands, and then in their place the sums, with the margin of `gemm.cu`."""
        operands = self.stages * (self.rows + self.columns) * self.depth_bytes
        return max(operands, self.warps_deep * self.rows * (self.columns + 8) * 4)

    def blocks(self, product: Product) -> int:
        down, across = ceil_div(product.rows, self.rows), ceil_div(product.columns, self.columns)
        return product.matrices * down * across

    def lanes(self, lines: int, run_bytes: int) -> int:
        """The threads that load a line together: enough for a cache line, and none left idle."""
        return min(self.depth_bytes // run_bytes, max(8, self.threads // lines))

    def registers(self, method: Method) -> int:
        """Of a thread, roughly."""
        sums = self.warp_rows * self.warp_columns // WARP
        copies = 2 if method is Method.SPLIT else 1
        return 40 + copies * (sums + (self.warp_rows + self.warp_columns) // 4) + sums // 4

    def resident_blocks(self, method: Method, gpu: Gpu) -> int:
        return min(
            (gpu.shared_bytes + gpu.reserved_shared_bytes)
            // (self.shared_bytes + gpu.reserved_shared_bytes),
            REGISTERS // (self.threads * self.registers(method)),
            gpu.resident_threads // self.threads,
            gpu.resident_blocks,
        )


# A block's rows and columns, a warp's, and the numbers of warps that may share the depth.
_SHAPES = (
    (16, 16, 16, 16, (2, 4, 8)),
    (16, 32, 16, 16, (1, 2, 4)),
    (32, 16, 16, 16, (1, 2, 4)),
    (32, 32, 16, 16, (1, 2)),
    (32, 32, 32, 32, (4, 8)),
    (32, 64, 16, 32, (1, 2)),
    (64, 16, 16, 16, (1,)),
    (64, 32, 16, 32, (1,)),
    (64, 32, 32, 32, (4,)),
    (64, 64, 32, 32, (1, 2)),
    (128, 16, 32, 16, (1,)),
    (128, 32, 32, 32, (1,)),
    (128, 64, 32, 32, (1,)),
    (128, 64, 64, 32, (1, 2)),
    (128, 128, 64, 64, (1, 2)),
    (64, 128, 32, 64, (1, 2)),
    (256, 64, 64, 64, (1,)),
)
_STEPS = (1, 2, 4, 8)  # That a warp takes through a tile.
_STAGES = (2, 3, 4, 6)
_MAX_LOADS = 48  # By a thread for a tile. They are unrolled.


# For one step of 16 x 8 sums: of a busy multiprocessor, and of a warp that is alone.
_FRAGMENT_CYCLES = {
    Method.FMA: (15, 36),
    Method.SPLIT: (6.7, 17),
    Method.HALF: (1, 1.4),
    Method.INT8: (1, 1.4),
}


def _loads(product: Product, tile: Tile) -> float:
    lines = tile.rows / product.a_run_bytes + tile.columns / product.b_run_bytes
    return lines * tile.depth_bytes / tile.threads


def candidates(product: Product, gpu: Gpu) -> Iterator[Tile]:
    for rows, columns, warp_rows, warp_columns, depths in _SHAPES:
        for deep in depths:
            for depth_bytes in (STEP_BYTES * deep * steps for steps in _STEPS):
                count = ceil_div(product.depth_bytes, depth_bytes)
                for stages in sorted({min(count, each) for each in _STAGES}):
                    tile = Tile(rows, columns, warp_rows, warp_columns, deep, depth_bytes, stages)
                    fits = (
                        tile.registers(product.method) <= THREAD_REGISTERS
                        and _loads(product, tile) <= _MAX_LOADS
                    )
                    if fits and tile.resident_blocks(product.method, gpu):
                        yield tile
                if count == 1:
                    break


def cycles(product: Product, tile: Tile, gpu: Gpu) -> float:
    """A multiprocessor is either kept busy by all its blocks, or waits for a few in a row.

    The numbers were fitted to the times of about 2500 pairs of a layer and a tile on Hopper.
    """
    count = ceil_div(product.depth_bytes, tile.depth_bytes)
    steps = count * tile.depth_bytes / STEP_BYTES / tile.warps_deep  # Of each warp.
    fragments, results = tile.warp_rows * tile.warp_columns / 128, tile.rows * tile.columns
    warps, loads = tile.warps, count * _loads(product, tile)
    throughput, latency = _FRAGMENT_CYCLES[product.method]

    multiplying = warps * steps * fragments * throughput
    moving = warps * (0.23 * steps * (tile.warp_rows + tile.warp_columns) + 5.8 * loads)
    moving += 0.65 * count * (tile.rows + tile.columns) * ceil_div(tile.depth_bytes, 128)
    busy = (
        math.hypot(multiplying, moving) + results * (0.016 + 0.076 * tile.warps_deep) + 23 * warps
    )

    ahead = count if tile.stages == count else tile.stages - 1
    lines = ceil_div(tile.rows * tile.lanes(tile.rows, product.a_run_bytes), tile.threads)
    waiting = 38 * lines + 730 * (count / ahead - 1) + 140 * count + 3 * loads
    waiting += steps * (32 + fragments * latency) + 18 * results / tile.threads

    share = ceil_div(tile.blocks(product), gpu.multiprocessors)
    waves = ceil_div(share, tile.resident_blocks(product.method, gpu))
    # A kernel that takes over half of the shared memory cannot start before the last has ended.
    is_alone = share * (tile.shared_bytes + gpu.reserved_shared_bytes) > gpu.shared_bytes / 2
    return math.hypot(share * busy, waves * waiting) + _LAUNCH_CYCLES * is_alone


@lru_cache(maxsize=1024)
def quickest(product: Product, gpu: Gpu) -> dict[str, Tile]:
    """The best tile of each size, the quickest first."""
    tiles: dict[str, Tile] = {}
    for tile in sorted(candidates(product, gpu), key=lambda tile: cycles(product, tile, gpu)):
        tiles.setdefault(tile.name, tile)
    return tiles

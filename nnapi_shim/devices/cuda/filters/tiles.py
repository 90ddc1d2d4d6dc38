"""How a GEMM is cut among blocks and warps."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim.devices.cuda.target import THREAD_REGISTERS, Gpu
from nnapi_shim.devices.cuda.thread_groups import WARP
from nnapi_shim.numerics.rounding import ceil_div, round_up

STEP_BYTES = 32  # The depth of one instruction of the tensor cores.
SECTOR_BYTES = 32  # The least that moves to or from L2.
GROUP_ROWS = 64  # Of a warpgroup.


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
    a_run_bytes: int = 16  # What one load moves.
    b_run_bytes: int = 16
    y_run: int = 8  # The results that one store may move.
    y_item_bytes: int = 2
    is_copied: bool = True  # Whether both operands come in the background.
    suits_warpgroups: bool = False


class Tile(NamedTuple):
    rows: int
    columns: int
    warp_rows: int
    warp_columns: int
    warps_deep: int  # The warps that share out the depth of the same sums.
    depth_bytes: int
    stages: int  # The tiles of each operand that shared memory holds.
    is_direct: bool = False  # Whether results leave straight from the registers.
    has_warpgroups: bool = False
    blocks_deep: int = 1  # The blocks of a cluster, which share out the depth.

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
        """The operands, and then in their place any sums, as `gemm_results.cuh` lays them out."""
        operands = self.stages * (self.rows + self.columns) * self.depth_bytes
        finishes, mailboxes = 8 * self.columns, 8 * self.warps
        if not self.is_direct:
            return max(operands, 4 * self.warps_deep * self.rows * (self.columns + 8))
        if self.blocks_deep == 1:
            return operands + finishes
        received = 4 * self.threads * round_up(self.columns // 2, 8 * self.blocks_deep)
        return max(operands, received) + mailboxes + finishes

    def blocks(self, product: Product) -> int:
        down, across = ceil_div(product.rows, self.rows), ceil_div(product.columns, self.columns)
        return product.matrices * down * across * self.blocks_deep

    def count(self, product: Product) -> int:
        """The tiles that a block goes through, along the depth."""
        return ceil_div(product.depth_bytes, self.depth_bytes * self.blocks_deep)

    def lag(self, product: Product) -> int:
        """The tiles that may still be multiplied, in the background, when the next is begun."""
        return int(self.has_warpgroups and (self.stages > 3 or self.stages == self.count(product)))

    def ahead(self, product: Product) -> int:
        """The tiles that are asked for before the first is used."""
        holds_all = self.stages == self.count(product)
        return self.stages if holds_all else self.stages - 1 - self.lag(product)

    def lanes(self, lines: int, run_bytes: int) -> int:
        """The threads that load a line together: enough for a cache line, and few left idle."""
        each = 1 << max(self.threads // lines, 8).bit_length() - 1
        return min(self.depth_bytes // run_bytes, each, self.threads & -self.threads)

    def loads(self, product: Product) -> float:
        """By a thread, for one tile of each operand."""
        lines = self.rows / product.a_run_bytes + self.columns / product.b_run_bytes
        return lines * self.depth_bytes / self.threads

    def y_run(self, product: Product) -> int:
        return _direct_run(product, self.warp_columns) if self.is_direct else product.y_run

    def registers(self, method: Method) -> int:
        """Of a thread, roughly."""
        sums = self.warp_rows * self.warp_columns // WARP
        if self.has_warpgroups:
            lines = 8 * (2 * self.rows + self.columns) // self.threads  # Their places.
            return 32 + sums + 2 * lines
        copies = 2 if method is Method.SPLIT else 1
        return 40 + copies * (sums + (self.warp_rows + self.warp_columns) // 4) + sums // 4

    def resident_blocks(self, method: Method, gpu: Gpu) -> int:
        return gpu.occupancy(self.threads, self.registers(method), self.shared_bytes)


def _direct_run(product: Product, warp_columns: int) -> int:
    """Four lanes share a row of a warp's sums."""
    return math.gcd(product.y_run, warp_columns // 4)


def _can_be_direct(product: Product, warp_columns: int) -> bool:
    """Whether four lanes' stores fill a sector of memory."""
    run = _direct_run(product, warp_columns)
    return run > 1 and 4 * run * product.y_item_bytes >= SECTOR_BYTES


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
_MAX_LOADS = 48  # They are unrolled.
_MAX_DIRECT_SUMS = 2048  # Of a warp. With more, the kernel would be slow to compile.

# For warpgroups, each of which spans the tile.
_GROUP_ROWS = (64, 128, 192, 256)
_GROUP_COLUMNS = (16, 32, 48, 64, 80, 96, 128, 160, 192, 256)
_GROUP_DEPTHS = (32, 64, 128, 256, 512)
_MAX_GROUP_STAGES = 9
_BLOCKS_DEEP = (2, 3, 4)


def candidates(product: Product, gpu: Gpu) -> Iterator[Tile]:
    for tile in itertools.chain(_warp_tiles(product, gpu), _warpgroup_tiles(product, gpu)):
        fits = tile.registers(product.method) <= THREAD_REGISTERS
        if fits and tile.loads(product) <= _MAX_LOADS and tile.resident_blocks(product.method, gpu):
            yield tile


def _warp_tiles(product: Product, gpu: Gpu) -> Iterator[Tile]:
    for rows, columns, warp_rows, warp_columns, depths in _SHAPES:
        for deep in depths:
            for depth_bytes in _up_to(product.depth_bytes, [STEP_BYTES * deep * n for n in _STEPS]):
                count = ceil_div(product.depth_bytes, depth_bytes)
                for stages in sorted({min(count, each) for each in _STAGES}):
                    tile = Tile(rows, columns, warp_rows, warp_columns, deep, depth_bytes, stages)
                    yield _made_direct(tile, product, gpu)


def _made_direct(tile: Tile, product: Product, gpu: Gpu) -> Tile:
    """If it can be, and leaves room for as many blocks."""
    is_simple = tile.warps_deep == 1 and tile.warp_rows * tile.warp_columns <= _MAX_DIRECT_SUMS
    if not (is_simple and _can_be_direct(product, tile.warp_columns)):
        return tile
    both = tile._replace(is_direct=True), tile
    return max(both, key=lambda each: each.resident_blocks(product.method, gpu))


def _warpgroup_tiles(product: Product, gpu: Gpu) -> Iterator[Tile]:
    if not product.suits_warpgroups:
        return
    sizes = _up_to(product.rows, _GROUP_ROWS), _up_to(product.columns, _GROUP_COLUMNS)
    for rows, columns in itertools.product(*sizes):
        is_direct = _can_be_direct(product, columns)
        if not is_direct and columns > 2 * rows:  # There must be a thread for each column.
            continue
        tiles = product.matrices * ceil_div(product.rows, rows) * ceil_div(product.columns, columns)
        may_split = is_direct and product.y_run >= 4 and gpu.has_clusters
        for deep in (1, *(n for n in _BLOCKS_DEEP if may_split and tiles * n <= _room(n, gpu))):
            # Shared memory is filled, by one block or by several that overlap.
            sharers = range(1, min(ceil_div(tiles, gpu.multiprocessors), 4) + 1)
            rooms = [
                gpu.shared_bytes // n - gpu.reserved_shared_bytes - 9 * columns for n in sharers
            ]
            for depth_bytes in _up_to(ceil_div(product.depth_bytes, deep), _GROUP_DEPTHS)[-3:]:
                count = ceil_div(product.depth_bytes, depth_bytes * deep)
                fitting = (max(room // ((rows + columns) * depth_bytes), 2) for room in rooms)
                for stages in sorted({min(n, count, _MAX_GROUP_STAGES) for n in fitting}):
                    shape = rows, columns, GROUP_ROWS // 4, columns, 1, depth_bytes, stages
                    yield Tile(*shape, is_direct, has_warpgroups=True, blocks_deep=deep)


def _room(cluster_blocks: int, gpu: Gpu) -> int:
    """The blocks that surely get a multiprocessor each. Those come in uneven sets of pairs."""
    return gpu.multiprocessors if cluster_blocks == 2 else gpu.multiprocessors * 6 // 7


def _up_to(wanted: int, sizes: Sequence[int]) -> Sequence[int]:
    """Those up to the first that is enough."""
    return sizes[: bisect_left(sizes, wanted) + 1]

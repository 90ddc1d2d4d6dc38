"""How `kernels/attention.cu` lays a problem out, and the tiles that suit it on a GPU."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim.devices.cuda.emitter import VECTOR_BYTES
from nnapi_shim.devices.cuda.source import literal
from nnapi_shim.devices.cuda.target import CLUSTER_BLOCKS, Gpu
from nnapi_shim.devices.cuda.thread_groups import power_of_two
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.numerics.rounding import ceil_div, round_up
from nnapi_shim.primitives.attention import Attention
from nnapi_shim.primitives.storage import StridedCopy

_SIDE = 16  # Of the squares that a warp multiplies.
_MAX_DEPTH = 256  # A warp keeps its results in registers.
_MAX_WARPS_DOWN = 8
_FETCHING = 1.5  # What a block's keys take to fetch, in the time of one warp's products.
_MIN_SPLIT_KEYS = 128
_MAX_SPLITS = 32
# Fewer keys are read sooner than their masks are surveyed, and more have no room for the result.
_SURVEYED_KEYS = range(129, 2**17 + 1)


class Tile(NamedTuple):
    """The rows of a block, and how their keys are dealt out."""

    warps_down: int = 1
    layers: int = 1
    stretch: int = _SIDE
    splits: int = 1
    is_clustered: bool = False

    @property
    def rows(self) -> int:
        return self.warps_down * _SIDE


class _Cache(NamedTuple):
    """Keys or values."""

    tensor: Tensor
    view: StridedCopy
    keys: int
    depth: int
    sums_over_keys: bool

    @property
    def is_transposed(self) -> bool:
        return self.view.strides[-1] != 1

    def pitch(self, stretch: int) -> int:
        """Of its lines in shared memory. The margin spreads a warp's loads over the banks."""
        is_loaded_singly = self.tensor.dtype == np.float32 and (
            self.is_transposed != self.sums_over_keys
        )
        length = stretch if self.is_transposed else round_up(self.depth, _SIDE)
        return length + (4 if is_loaded_singly else 8)

    def elements(self, stretch: int) -> int:
        lines = round_up(self.depth, _SIDE) if self.is_transposed else stretch
        return lines * self.pitch(stretch)

    def layout(self, stretch: int, has_key_count: bool) -> str:
        """A `cache_layout`. No run of values may reach past the last key."""
        *outer, by_key, by_depth = self.view.strides
        stride, length = (by_depth, self.keys) if self.is_transposed else (by_key, self.depth)
        if has_key_count and self.is_transposed and self.sums_over_keys:
            length = 1
        size = self.tensor.dtype.itemsize
        run = math.gcd(VECTOR_BYTES // size, length, stride, self.view.offset, *outer)
        fields = size, self.depth, run, stride, self.pitch(stretch), self.is_transposed
        return f"cache_layout{{{literal(fields)}}}"


class Problem(NamedTuple):
    """Attention as heads, whose rows are all the queries that share their keys and values."""

    op: Attention
    head_axes: list[int]
    row_axes: list[int]
    k: _Cache
    v: _Cache
    is_half: bool

    @staticmethod
    def of(node: Node[Attention], relaxed: bool) -> Problem:
        op, (_, k, v, *_) = node.op, node.inputs
        axes = range(len(op.rows))
        heads = [axis for axis in axes if op.k.strides[axis] or op.v.strides[axis]]
        # Rows that share a mask become neighbours, so that a tile of them sees the fewest keys.
        rows = sorted(set(axes) - set(heads), key=lambda axis: (not _moves_mask(op, axis), axis))
        caches = (
            _Cache(k, op.k, op.keys, op.depth, False),
            _Cache(v, op.v, op.keys, op.v_depth, True),
        )
        return Problem(op, heads, rows, *caches, relaxed)

    def count(self, axes: Sequence[int]) -> int:
        return math.prod(self.op.rows[axis] for axis in axes)

    @property
    def heads(self) -> int:
        return self.count(self.head_axes)

    @property
    def rows(self) -> int:
        return self.count(self.row_axes)

    @property
    def skips(self) -> bool:
        return bool(self.op.masks) and self.op.keys in _SURVEYED_KEYS

    @property
    def q_type(self) -> np.dtype[Any]:
        return np.dtype(np.float16 if self.is_half else np.float32)

    @property
    def q_pitch(self) -> int:
        return round_up(self.op.depth, _SIDE) + 8

    @property
    def resident_warps(self) -> int:
        """As many as the registers of a multiprocessor hold."""
        return 16 if max(self.op.depth, self.op.v_depth) <= 64 else 8

    @property
    def longest_stretch(self) -> int:
        """Masks and float32 each take registers. With both, twice as many keys would be a tenth
        quicker, and take half as long again to compile."""
        is_deep = max(self.op.depth, self.op.v_depth) > 128
        return 64 >> (bool(self.op.masks) or is_deep) + (not self.is_half)

    @property
    def least_keys(self) -> int:
        """Fewer do not repay a block's part in the merging."""
        return _MIN_SPLIT_KEYS // (2 if self.op.depth + self.op.v_depth > _MAX_DEPTH else 1)

    @property
    def mask_repeats(self) -> int:
        """How many consecutive rows have the same masks."""
        return self.count([axis for axis in self.row_axes if not _moves_mask(self.op, axis)])

    def blocks(self, tile: Tile) -> int:
        return self.heads * ceil_div(self.rows, tile.rows) * tile.splits

    def turns(self, tile: Tile) -> int:
        return ceil_div(self.op.keys, tile.splits * tile.layers * tile.stretch)

    def shared_bytes(self, tile: Tile) -> int:
        """At least the size of the kernel's `storage`."""
        turns, live = self.turns(tile), min(self.rows, tile.rows)
        stretch = sum(x.elements(tile.stretch) * x.tensor.dtype.itemsize for x in (self.k, self.v))
        queries = tile.rows * self.q_pitch * self.q_type.itemsize
        operands = queries + min(turns, 2) * tile.layers * stretch
        layers = tile.layers * live * (4 * round_up(self.op.v_depth, _SIDE) + 48)
        words = round_up(4 * (3 + (turns if self.skips else 1)), VECTOR_BYTES)
        return max(operands, layers) + self.parts_bytes(tile) * tile.is_clustered + words

    def parts_bytes(self, tile: Tile) -> int:
        """The size of the kernel's `block_parts`."""
        live = min(self.rows, tile.rows)
        lines = ceil_div(live, tile.splits) if tile.is_clustered else live
        floats = lines * round_up(self.op.v_depth, 4) + 2 * live
        return round_up(tile.splits * 4 * floats, VECTOR_BYTES)

    def position(self, view: StridedCopy) -> str:
        """C for where the view has `head` and `row`."""
        terms = [f"{view.offset}u"]
        for name, axes in (("head", self.head_axes), ("row", self.row_axes)):
            units = contiguous_strides(tuple(self.op.rows[axis] for axis in axes))
            for axis, unit in zip(axes, units, strict=True):
                wrap = f" % {self.op.rows[axis]}u" * (axis != axes[0])
                if stride := view.strides[axis]:
                    terms.append(f"({name}) / {unit}u{wrap} * {stride}u")
        return f"({' + '.join(terms)})"


def _moves_mask(op: Attention, axis: int) -> bool:
    return any(mask.view.strides[axis] for mask in op.masks)


def _split(problem: Problem, warps_down: int, gpu: Gpu) -> Tile:
    """A tile of so many rows, among as many blocks as there are multiprocessors to spare."""
    spare = gpu.multiprocessors // problem.blocks(Tile(warps_down))
    splits = max(min(spare, problem.op.keys // problem.least_keys, _MAX_SPLITS), 1)
    if gpu.has_clusters and 1 < splits < 2 * CLUSTER_BLOCKS:
        return Tile(warps_down, splits=1 << splits.bit_length() - 1, is_clustered=True)
    return Tile(warps_down, splits=splits)


def _tiles(problem: Problem, gpu: Gpu) -> Iterator[Tile]:
    """The best, and then ones that need less and less shared memory."""
    op = problem.op

    def time(tile: Tile) -> float:
        parts = 1 if tile.is_clustered else tile.splits - 1  # That a block merges, for each row.
        merging = tile.warps_down * problem.least_keys * parts
        walking = (tile.warps_down + _FETCHING) * op.keys / tile.splits
        return ceil_div(problem.blocks(tile), gpu.multiprocessors) * (walking + merging)

    # A short tile sees fewer keys through a causal mask.
    tallest = min(_MAX_WARPS_DOWN // (1 + problem.skips), ceil_div(problem.rows, _SIDE))
    for tile in sorted((_split(problem, down + 1, gpu) for down in range(tallest)), key=time):
        keys = ceil_div(op.keys, tile.splits)
        # Where blocks outnumber multiprocessors, those of other rows keep them busy.
        is_crowded = problem.blocks(tile) > gpu.multiprocessors
        most_layers = max((4 if is_crowded else problem.resident_warps) // tile.warps_down, 1)
        stretch = max(
            min(problem.longest_stretch, power_of_two(keys // most_layers + 1) // 2), _SIDE
        )
        for layers in range(min(most_layers, ceil_div(keys, stretch)), 0, -1):
            yield tile._replace(layers=layers, stretch=stretch)
            yield tile._replace(layers=layers, stretch=max(stretch // 2, _SIDE))
    yield Tile()


def best_tile(problem: Problem, gpu: Gpu) -> Tile | None:
    """None if the GPU has too few registers or too little shared memory for any."""
    if max(problem.op.depth, problem.op.v_depth) > _MAX_DEPTH:
        return None
    fitting = (
        tile for tile in _tiles(problem, gpu) if problem.shared_bytes(tile) <= gpu.shared_bytes
    )
    return next(fitting, None)

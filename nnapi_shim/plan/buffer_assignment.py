"""Buffer assignment: removes the copies that it can, and lays out the arena and the scratch.

An update is emitted as a copy and then a write to part of it. Where the copy's two ends can be
one buffer, the copy goes, and so the update is in place.
"""

import sys
from bisect import bisect
from collections.abc import Sequence
from heapq import heappop, heappush

from nnapi_shim._enums import Space
from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.gpu_steps import Launch, Program
from nnapi_shim.plan.liveness import Liveness, moments
from nnapi_shim.plan.steps import Copy, Step, Tiles

ALIGNMENT: int = ffi.integer_const("SHIM_ALIGNMENT")


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


class Assignment(NamedTuple):
    merged: dict[Buffer, Ref]  # Temporaries that lie in another buffer.
    offsets: dict[Buffer, int]  # Within the arena or the scratch.
    sizes: dict[Space, int]
    ties: list[tuple[int, int]]  # Each is an input and an output that may be the same memory.

    def locate(self, ref: Ref) -> Ref:
        return _locate(self.merged, ref) if ref.buffer in self.merged else ref

    def elides(self, step: Step) -> bool:
        copy = step.copy if isinstance(step, Tiles) else None
        return copy is not None and self.locate(copy.source) == self.locate(copy.target)


def _locate(merged: dict[Buffer, Ref], ref: Ref) -> Ref:
    """Points each buffer on the way straight at its place, so that long chains stay cheap."""
    chain = [ref.buffer]
    while chain[-1] in merged:
        chain.append(merged[chain[-1]].buffer)
    for buffer in reversed(chain[:-2]):
        merged[buffer] = merged[merged[buffer].buffer].plus(merged[buffer].offset)
    return merged[ref.buffer].plus(ref.offset) if ref.buffer in merged else ref


def _is_whole(ref: Ref, size: int) -> bool:
    return ref.offset == 0 and ref.buffer.size == size


def _coalesce_copies(liveness: Liveness) -> dict[Buffer, Ref]:
    """Merges each temporary whose last use is a copy into that copy's target.

    The target must be idle while the temporary lives. It may still be what the temporary began as a
    copy of, as the state of a loop is.
    """
    merged: dict[Buffer, Ref] = {}
    ranges = liveness.ranges
    for time, ((source, target, size), block_start, target_used) in liveness.copies.items():
        life = ranges[source.buffer]
        is_local = block_start <= life.start and life[-1] == time
        if not (is_local and source.buffer.space == Space.ARENA and _is_whole(source, size)):
            continue
        first = liveness.copies.get(life.start)
        is_round_trip = (
            first is not None
            and target_used == life.start
            and first.copy._replace(target=_locate(merged, first.copy.target))
            == Copy(target, source, size)
        )
        if source.buffer is not target.buffer and (target_used < life.start or is_round_trip):
            merged[source.buffer] = target
            old = ranges[target.buffer]
            ranges[target.buffer] = range(min(old.start, life.start), old.stop)
    return merged


def coalesced(program: Program) -> Program:
    """A GPU's program without the copies that can go."""
    merged = _coalesce_copies(Liveness(moments(program)))
    if not merged:
        return program

    def remaining(launches: Sequence[Launch]) -> list[Launch]:
        moved = (x._replace(args=tuple(r and _locate(merged, r) for r in x.args)) for x in launches)
        return [x for x in moved if not (x.copies_whole and x.args[0] == x.args[1])]

    body = (node._replace(launches=remaining(node.launches)) for node in program.body)
    return program._replace(
        uploads=[each._replace(place=_locate(merged, each.place)) for each in program.uploads],
        body=[node for node in body if node.launches],
    )


def _find_ties(liveness: Liveness, merged: dict[Buffer, Ref]) -> list[tuple[int, int]]:
    """An input is tied to an output if its last use is the copy that the output begins as."""
    ties = []
    for time, ((source, target, size), block_start, _) in liveness.copies.items():
        ends = source, _locate(merged, target)
        old, new = (ref.buffer for ref in ends)
        if (
            (old.space, new.space, block_start) == (Space.INPUT, Space.OUTPUT, 0)
            and all(_is_whole(ref, size) for ref in ends)
            and liveness.ranges[old][-1] == time == liveness.ranges[new].start
        ):
            ties.append((old.index, new.index))
    return ties


class _Allocator:
    """Gives out the lowest gap that fits, which is also the likeliest to be in cache."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps = [(0, sys.maxsize)]  # Their beginnings and ends, in order.
        self._live: list[tuple[int, int, int]] = []  # A heap: the end of life, and the extent.

    def allocate(self, size: int, span: range) -> int:
        """Calls must come in the order in which spans start."""
        while self._live and self._live[0][0] <= span.start:
            self._release(*heappop(self._live)[1:])
        index = next(i for i, (begin, end) in enumerate(self._gaps) if end - begin >= size)
        begin, end = self._gaps[index]
        self._gaps[index : index + 1] = [(begin + size, end)] if begin + size < end else []
        heappush(self._live, (span.stop, begin, begin + size))
        self.size = max(self.size, begin + size)
        return begin

    def _release(self, begin: int, end: int) -> None:
        index = bisect(self._gaps, (begin, end))
        if self._gaps[index][0] == end:
            _, end = self._gaps.pop(index)
        if index > 0 and self._gaps[index - 1][1] == begin:
            index -= 1
            begin, _ = self._gaps.pop(index)
        self._gaps.insert(index, (begin, end))


def assign_buffers(steps: Sequence[Step]) -> Assignment:
    """Buffers that are never live together share memory."""
    liveness = Liveness(steps)
    merged = _coalesce_copies(liveness)
    allocators = {Space.ARENA: _Allocator(), Space.SCRATCH: _Allocator()}
    ranges = sorted(liveness.ranges.items(), key=lambda item: (item[1].start, -item[0].size))
    offsets = {
        buffer: allocators[buffer.space].allocate(aligned(buffer.size), life)
        for buffer, life in ranges
        if buffer.size and buffer.space in allocators and buffer not in merged
    }
    sizes = {space: each.size for space, each in allocators.items()}
    return Assignment(merged, offsets, sizes, _find_ties(liveness, merged))

"""Gives each arena and scratch buffer an offset. Buffers that are never live together share."""

from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass

from nnapi_shim._enums import Space
from nnapi_shim._ffi import ffi
from nnapi_shim.devices.steps import Branch, Buffer, Loop, Repeat, Step, Tiles

ALIGNMENT: int = ffi.integer_const("SHIM_ALIGNMENT")


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


@dataclass(frozen=True)
class MemoryPlan:
    offsets: dict[Buffer, int]
    sizes: dict[Space, int]


class _Timeline:
    """When each buffer is first and last named, counting all steps in order."""

    def __init__(self) -> None:
        self.first: dict[Buffer, int] = {}
        self.last: dict[Buffer, int] = {}
        self.loops: list[tuple[range, set[Buffer]]] = []  # Inner loops come first.
        self._clock = 0

    def visit(self, step: Step) -> set[Buffer]:
        if isinstance(step, Tiles):
            calls = (call for tile in step.tiles for call in tile)
            return self._use({ref.buffer for call in calls for ref in call.args if ref})
        start = self._clock
        used = self._use({step.condition.buffer}) if isinstance(step, Branch) else set()
        used = used.union(*map(self.visit, step.body))
        if isinstance(step, Loop):
            used |= self._use({step.condition.buffer})
        if not isinstance(step, Repeat):
            used = used.union(*map(self.visit, step.other))
        if not isinstance(step, Branch):
            self.loops.append((range(start, self._clock), used))
        return used

    def _use(self, buffers: set[Buffer]) -> set[Buffer]:
        for buffer in buffers:
            self.first.setdefault(buffer, self._clock)
            self.last[buffer] = self._clock
        self._clock += 1
        return buffers


def lifetimes(steps: Sequence[Step]) -> dict[Buffer, range]:
    """The positions, among all steps in order, at which each buffer holds something of use."""
    timeline = _Timeline()
    for step in steps:
        timeline.visit(step)
    first, last = timeline.first, timeline.last
    # What enters or leaves a loop must last through all of it.
    for span, used in timeline.loops:
        for buffer in used:
            if first[buffer] not in span or last[buffer] not in span:
                first[buffer] = min(first[buffer], span.start)
                last[buffer] = max(last[buffer], span.stop - 1)
    return {buffer: range(first[buffer], last[buffer] + 1) for buffer in first}


def plan_memory(steps: Sequence[Step]) -> MemoryPlan:
    """Each buffer takes the lowest gap that fits it, which is also the likeliest to be in cache."""
    offsets: dict[Buffer, int] = {}
    sizes = {Space.ARENA: 0, Space.SCRATCH: 0}
    live: dict[Space, list[tuple[int, int, int]]] = {space: [] for space in sizes}
    spans = [(buffer, span) for buffer, span in lifetimes(steps).items() if buffer.space in sizes]
    for buffer, span in sorted(spans, key=lambda item: (item[1].start, -item[0].size)):
        blocks = live[buffer.space]
        blocks[:] = [block for block in blocks if block[2] > span.start]
        offset, size = 0, aligned(buffer.size)
        for begin, end, _ in blocks:
            if begin - offset >= size:
                break
            offset = max(offset, end)
        insort(blocks, (offset, offset + size, span.stop))
        offsets[buffer] = offset
        sizes[buffer.space] = max(sizes[buffer.space], offset + size)
    return MemoryPlan(offsets, sizes)

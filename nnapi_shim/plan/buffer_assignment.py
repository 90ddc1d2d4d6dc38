"""Gives each arena and scratch buffer an offset. Buffers that are never live together share."""

import sys
from bisect import bisect
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from nnapi_shim._enums import Space
from nnapi_shim._ffi import ffi
from nnapi_shim.plan.buffers import Buffer
from nnapi_shim.plan.gpu_steps import GpuGraph
from nnapi_shim.plan.steps import Branch, Loop, Repeat, Step, Tiles, kernel_calls

ALIGNMENT: int = ffi.integer_const("SHIM_ALIGNMENT")


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


class MemoryPlan(NamedTuple):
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
            calls = kernel_calls(step.calls)
            return self._use({ref.buffer for call in calls for ref in call.args if ref})
        if isinstance(step, GpuGraph):
            return self._use({ref.buffer for ref in step.refs})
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


def plan_memory(steps: Sequence[Step]) -> MemoryPlan:
    allocators = {Space.ARENA: _Allocator(), Space.SCRATCH: _Allocator()}
    spans = [(b, span) for b, span in lifetimes(steps).items() if b.size and b.space in allocators]
    offsets = {
        buffer: allocators[buffer.space].allocate(aligned(buffer.size), span)
        for buffer, span in sorted(spans, key=lambda item: (item[1].start, -item[0].size))
    }
    return MemoryPlan(offsets, {space: each.size for space, each in allocators.items()})

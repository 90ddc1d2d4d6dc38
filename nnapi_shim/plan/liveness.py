"""Liveness: the steps during which each buffer holds something of use.

Time counts all steps in order, with nested ones where they stand.
"""

from collections.abc import Sequence

from nnapi_shim._record import NamedTuple
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.gpu_steps import GpuGraph, Program
from nnapi_shim.plan.steps import Branch, Copy, Loop, Repeat, Step, Tiles, kernel_calls

_Buffers = dict[Buffer, None]  # In order: a set's would make the layout depend on addresses.


class Moment(NamedTuple):
    """What counts as a step within a GPU's program."""

    refs: Sequence[Ref]
    copy: Copy | None = None


def moments(program: Program) -> list[Moment]:
    """Either the copy engine or launches may make the transfers, so each end is one moment."""
    found = [Moment([upload.place for upload in program.uploads])]
    for launch in (launch for node in program.body for launch in node.launches):
        refs = list(filter(None, launch.args))
        copy = Copy(refs[0], refs[1], refs[0].buffer.size) if launch.copies_whole else None
        found.append(Moment(refs, copy))
    return [*found, Moment([download.place for download in program.downloads])]


class TimedCopy(NamedTuple):
    copy: Copy
    block_start: int  # Of the body that holds it: 0 outside all loops and branches.
    target_used: int  # When the target's buffer was last named before, or -1.


class Liveness:
    def __init__(self, steps: Sequence[Step | Moment]) -> None:
        self.copies: dict[int, TimedCopy] = {}  # By time.
        self._first: dict[Buffer, int] = {}
        self._last: dict[Buffer, int] = {}
        self._loops: list[tuple[range, _Buffers]] = []  # Inner loops come first.
        self._time = 0
        self._visit_block(steps)
        first, last = self._first, self._last
        # What enters or leaves a loop must last through all of it.
        for span, used in self._loops:
            for buffer in used:
                if first[buffer] not in span or last[buffer] not in span:
                    first[buffer] = min(first[buffer], span.start)
                    last[buffer] = max(last[buffer], span.stop - 1)
        self.ranges = {buffer: range(first[buffer], last[buffer] + 1) for buffer in first}

    def _visit_block(self, steps: Sequence[Step | Moment]) -> _Buffers:
        start, used = self._time, _Buffers()
        for step in steps:
            if isinstance(step, Tiles | Moment) and step.copy:
                target_used = self._last.get(step.copy.target.buffer, -1)
                self.copies[self._time] = TimedCopy(step.copy, start, target_used)
            used |= self._visit(step)
        return used

    def _visit(self, step: Step | Moment) -> _Buffers:
        if isinstance(step, Tiles):
            calls = kernel_calls(step.calls)
            return self._use({ref.buffer: None for call in calls for ref in call.args if ref})
        if isinstance(step, GpuGraph | Moment):
            return self._use({ref.buffer: None for ref in step.refs})
        start = self._time
        used = self._use({step.condition.buffer: None} if isinstance(step, Branch) else {})
        used |= self._visit_block(step.body)
        if isinstance(step, Loop):
            used |= self._use({step.condition.buffer: None})
        if not isinstance(step, Repeat):
            used |= self._visit_block(step.other)
        if not isinstance(step, Branch):
            self._use({})  # So that no step of the body is the last to see what it carries.
            self._loops.append((range(start, self._time), used))
        return used

    def _use(self, buffers: _Buffers) -> _Buffers:
        for buffer in buffers:
            self._first.setdefault(buffer, self._time)
            self._last[buffer] = self._time
        self._time += 1
        return buffers

"""Where a model's time goes, and how near each step comes to what the core can do."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from nnapi_shim._enums import Resource
from nnapi_shim._ffi import ffi
from nnapi_shim._kernel_names import GPU_PREFIX
from nnapi_shim.client import Compilation
from nnapi_shim.tflite.library.private import private_calls
from nnapi_shim.tflite.plugin.claim import Claim
from nnapi_shim.toolkit.interpreters import Interpreter

_MIN_RUNS, _MAX_RUNS = 3, 200
# Any larger working set is read at the speed of main memory.
_LARGEST_WORKING_SET = 1 << 28

_Key = tuple[int, int]  # Of a step: its unit's number, and its own.


@dataclass(frozen=True, order=True)
class SourceNode:
    index: int
    op: str


class Unit(NamedTuple):
    """A compilation that a run uses."""

    subgraph: int
    compilation: Compilation
    nodes: Sequence[SourceNode]  # The one that each of its operations was made for.


@dataclass(frozen=True)
class Step:
    """The work of one node of the compiled graph, which may stand for several of the file's."""

    subgraph: int
    nodes: tuple[SourceNode, ...]
    kernels: tuple[str, ...]
    float_macs: int
    integer_macs: int
    bytes: int

    @property
    def is_on_gpu(self) -> bool:
        return any(kernel.startswith(GPU_PREFIX) for kernel in self.kernels)


class Span(NamedTuple):
    start_ns: int
    end_ns: int

    @property
    def seconds(self) -> float:
        return (self.end_ns - self.start_ns) / 1e9


class Run(NamedTuple):
    span: Span
    steps: list[tuple[_Key, Span]]  # A step may run many times, or not at all.


@dataclass(frozen=True)
class StepTime:
    step: Step
    seconds: float  # In one run of the model.
    limit: str | None  # "compute" or "memory": whichever would take longer at the peak rate.
    share_of_limit: float | None


@dataclass(frozen=True)
class Profile:
    threads: int
    runs: list[Run]
    steps: dict[_Key, Step]
    nodes_left: int

    @property
    def seconds(self) -> float:
        """A GPU runs its part several times over to time it, so there only the steps count."""
        if any(step.is_on_gpu for step in self.steps.values()):
            return sum(time.seconds for time in self.step_times())
        return statistics.median(each.span.seconds for each in self.runs)

    def step_times(self) -> list[StepTime]:
        """Medians over the runs."""
        spans: dict[_Key, list[float]] = {key: [] for key in self.steps}
        for each in self.runs:
            for key, span in each.steps:
                spans[key].append(span.seconds)
        times = []
        for key, step in self.steps.items():
            once = statistics.median(spans[key])
            limit, least = max(_least_seconds(step).items(), key=lambda item: item[1])
            share = (limit, least / self.threads / once) if least and once else (None, None)
            times.append(StepTime(step, once * len(spans[key]) / len(self.runs), *share))
        return times


@cache
def peak_rate(resource: Resource, working_set: int = 0) -> float:
    """Of one core, in a second."""
    rate: float = private_calls().peak_rate(resource, working_set)
    if not rate:
        raise MemoryError
    return rate


def _least_seconds(step: Step) -> dict[str, float]:
    if step.is_on_gpu:
        return {"compute": 0.0}  # The limits are the CPU's.
    # Rounding down to a power of two saves measurements, and can only raise the limit.
    working_set = min(1 << step.bytes.bit_length() >> 1, _LARGEST_WORKING_SET)
    return {
        "compute": step.float_macs / peak_rate(Resource.FLOAT_MACS)
        + step.integer_macs / peak_rate(Resource.INTEGER_MACS),
        "memory": step.bytes / peak_rate(Resource.BYTES, working_set),
    }


def profile_claims(
    interpreter: Interpreter, claims: Sequence[Claim], threads: int, seconds: float
) -> Profile:
    """Of an interpreter from `open_claimed`, on the inputs that it has."""
    left = sum(len(claim.reasons) for claim in claims)
    return profile_units(interpreter.invoke, units_of(claims), threads, seconds, left)


def units_of(claims: Sequence[Claim]) -> list[Unit]:
    units = []
    for subgraph, claim in enumerate(claims):
        for partition in claim.partitions:
            if partition.compilation and partition.translation:
                nodes = partition.translation.nodes_by_operation
                origins = [SourceNode(node.index, node.name) for node in nodes]
                units.append(Unit(subgraph, partition.compilation, origins))
    return units


def profile_units(
    invoke: Callable[[], object], units: Sequence[Unit], threads: int, seconds: float, left: int
) -> Profile:
    """Only our own library tells of its steps."""
    recorder = _Recorder()
    with ExitStack() as stack:
        for number, unit in enumerate(units):
            if unit.compilation.library._is_ours:
                stack.enter_context(_observed(unit.compilation, recorder.observer(number, unit)))
        runs = recorder.record(invoke, seconds)
    return Profile(threads, runs, recorder.steps, left)


@contextmanager
def _observed(compilation: Compilation, observer: Callable[[Any, int], None]) -> Iterator[None]:
    handle = ffi.cast("ANeuralNetworksCompilation*", compilation.address)
    callback = ffi.callback("shim_observer", observer)
    private_calls().observe(handle, callback)
    try:
        yield
    finally:
        private_calls().observe(handle, ffi.NULL)


class _Recorder:
    def __init__(self) -> None:
        self.steps: dict[_Key, Step] = {}
        self._reports: list[tuple[int, bytes]] = []

    def observer(self, number: int, unit: Unit) -> Callable[[Any, int], None]:
        """It runs inside the timed call, so it leaves what it can for later."""

        def observe(sections: Any, count: int) -> None:
            if count and (number, count - 1) not in self.steps:
                steps = _describe(unit, sections[0:count])
                self.steps |= {(number, i): step for i, step in enumerate(steps)}
            self._reports.append((number, bytes(ffi.buffer(sections[0:count]))))

        return observe

    def record(self, invoke: Callable[[], object], seconds: float) -> list[Run]:
        timed: list[tuple[Span, list[tuple[int, bytes]]]] = []
        invoke()  # Describes the steps.
        end = time.monotonic() + seconds
        while len(timed) < _MIN_RUNS or (len(timed) < _MAX_RUNS and time.monotonic() < end):
            self._reports = []
            start_ns = time.monotonic_ns()
            invoke()
            timed.append((Span(start_ns, time.monotonic_ns()), self._reports))
        runs = [Run(span, list(_spans(reports))) for span, reports in timed]
        seen = {key for each in runs for key, _ in each.steps}
        self.steps = {key: step for key, step in self.steps.items() if key in seen}
        return runs


def _spans(reports: list[tuple[int, bytes]]) -> Iterator[tuple[_Key, Span]]:
    for number, data in reports:
        for i, section in enumerate(ffi.from_buffer("shim_section_time[]", data)):
            yield (number, i), Span(section.start_ns, section.end_ns)


def _describe(unit: Unit, sections: Sequence[Any]) -> Iterator[Step]:
    for section in sections:
        nodes = unit.nodes
        if section.operations != ffi.NULL:
            operations = section.operations[0 : section.operation_count]
            nodes = [nodes[number] for number in operations if number < len(nodes)]
        work = section.work
        yield Step(
            unit.subgraph,
            tuple(sorted(set(nodes))),
            tuple(ffi.string(section.kernels).decode().split()),
            work.float_macs,
            work.integer_macs,
            work.bytes,
        )

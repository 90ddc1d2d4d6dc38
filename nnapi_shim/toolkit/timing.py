"""Racing two ways of running a model fairly, on a machine that has other things to do."""

import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run

_MIN_RUNS = 3  # In a block.
_NAP_SECONDS = 0.01
_MAX_NAPS = 100


@dataclass(frozen=True)
class Race:
    """For each round, the median seconds of a run in each side's block."""

    ours: tuple[float, ...]
    theirs: tuple[float, ...]

    @property
    def our_seconds(self) -> float:
        return statistics.median(self.ours)

    @property
    def their_seconds(self) -> float:
        return statistics.median(self.theirs)

    @property
    def speedups(self) -> list[float]:
        """Round by round, so that a slow spell of the machine falls on both sides."""
        return [theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    @property
    def speedup(self) -> float:
        return statistics.median(self.speedups)

    @property
    def spread(self) -> tuple[float, float]:
        """The lower and the upper quartile of the speed-up."""
        lower, _, upper = statistics.quantiles(self.speedups, method="inclusive")
        return lower, upper


def race(
    ours: Callable[[], object], theirs: Callable[[], object], rounds: int, block_seconds: float
) -> Race:
    """Alternates blocks of runs, and which side goes first. Needs at least two rounds."""
    medians: tuple[list[float], list[float]] = ([], [])
    for number in range(rounds):
        for side in (0, 1) if number % 2 else (1, 0):
            _let_threads_fall_asleep()
            medians[side].append(_time_block((ours, theirs)[side], block_seconds))
    return Race(tuple(medians[0]), tuple(medians[1]))


def time_alone(function: Callable[[], object], rounds: int, block_seconds: float) -> float:
    """The seconds of a run, taken as in a race."""
    return statistics.median(_time_block(function, block_seconds) for _ in range(rounds))


def race_model(
    content: bytes,
    inputs: Sequence[Array],
    threads: int,
    rounds: int = 6,
    block_seconds: float = 0.15,
    **options: Any,
) -> Race:
    """LiteRT with our delegate against LiteRT as it comes, with XNNPACK."""
    ours, _ = open_delegated(content, threads, rest=Kernels.DEFAULT, **options)
    theirs = open_plain(content, Kernels.DEFAULT, threads)
    for interpreter in (ours, theirs):
        run(interpreter, inputs)
    return race(ours.invoke, theirs.invoke, rounds, block_seconds)


def cpu_name() -> str:
    found = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def _let_threads_fall_asleep() -> None:
    """Idle workers spin for a while, on the cores that the other side is about to need."""
    for _ in range(_MAX_NAPS):
        before = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - before < _NAP_SECONDS / 10:
            return


def _time_block(function: Callable[[], object], seconds: float) -> float:
    function()  # Wakes the threads and fills the caches.
    durations: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(durations) < _MIN_RUNS:
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)

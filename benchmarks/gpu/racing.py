"""What the GPU's races share: opening a model there, timing it, and telling where its time goes."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from benchmarks.report import ratio_text
from nnapi_shim.toolkit.interpreters import Kernels
from nnapi_shim.toolkit.profiling import Unit, profile_units
from nnapi_shim.toolkit.runners.base import Runner
from nnapi_shim.toolkit.runners.delegated import DelegatedRunner
from nnapi_shim.toolkit.timing import Race, race

DEVICE = "shim-cuda"
ROUNDS, BLOCK_SECONDS = 4, 0.04

Table = Iterator[list[str]]  # Its header first.


class Settings(NamedTuple):
    parts: list[str]
    threads: int
    profiles: bool

    def wants(self, name: str) -> bool:
        return any(part in name for part in self.parts)


def delegated(content: bytes, half: bool, threads: int) -> Runner:
    options = {"accelerator_name": DEVICE, "allow_fp16": half}
    return DelegatedRunner(content, threads, options, Kernels.BUILTIN)


def elsewhere(runner: Runner) -> str:
    """The ops that are not on the GPU."""
    nodes = [node for report in runner.reports() for node in report.nodes]
    ops = {node.op for node in nodes if node.partition is None or node.device not in (DEVICE, None)}
    return ", ".join(sorted(ops))


def timed(ours: Callable[[], object], theirs: Callable[[], object]) -> Race:
    return race(ours, theirs, ROUNDS, BLOCK_SECONDS)


def cells(result: Race) -> list[str]:
    times = f"{result.our_seconds * 1e3:.3f} / {result.their_seconds * 1e3:.3f}"
    return [times, ratio_text(result.speedup)]


def print_profile(invoke: Callable[[], object], units: Sequence[Unit]) -> None:
    """A line for each kind of step, the costliest first."""
    kinds = defaultdict(list)
    for time in profile_units(invoke, units, threads=1, seconds=0.1, left=0).step_times():
        step = time.step
        ops = " ".join(dict.fromkeys(node.op for node in step.nodes))
        kinds[" ".join(step.kernels), step.bytes, ops].append(time.seconds * 1e6)
    for (kernels, size, ops), times in sorted(kinds.items(), key=lambda kind: -sum(kind[1])):
        each = f"{len(times):3} x {sum(times) / len(times):6.1f}"
        print(f"{sum(times):9.1f} us = {each}  {size:>9} B  {kernels}: {ops}", file=sys.stderr)

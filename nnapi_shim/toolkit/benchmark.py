"""Everything that is measured of one model, for us and for its usual runtime."""

import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nnapi_shim.toolkit import timing
from nnapi_shim.toolkit.interpreters import Kernels
from nnapi_shim.toolkit.random_inputs import Spans
from nnapi_shim.toolkit.runners.base import Source

_FIRST_RUN = "from nnapi_shim.toolkit.first_run import main; main(*sys.argv[1:])"


@dataclass(frozen=True)
class Effort:
    rounds: int
    block_seconds: float
    starts: int  # Fresh processes for each side.


@dataclass(frozen=True)
class Side:
    seconds: float  # Of one warm run.
    # The least of all starts, if there were any. The time includes the imports.
    first_result_seconds: float | None = None
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Result:
    model: str
    signature: str | None
    threads: int
    nodes_left: int
    ours: Side
    # Without a peer there is no race.
    peer: str | None = None
    speedup: float | None = None
    quartiles: tuple[float, float] | None = None
    theirs: Side | None = None


def measure(
    source: Source, threads: int, effort: Effort, options: Mapping[str, Any], spans: Spans
) -> Result:
    """Raises RuntimeError or ValueError, as the host does, for a model that it cannot run."""
    runner = source.start(threads, options, Kernels.DEFAULT)
    inputs = source.random_inputs(spans).draw(np.random.default_rng(0))
    invoke, rival = runner.bind(inputs), source.rival(threads, inputs)
    invoke()
    left = sum(len(report.declined) for report in runner.reports())
    result = partial(Result, source.name, source.signature, threads, left)
    with TemporaryDirectory() as folder:
        sides = source.starts(Path(folder), inputs, options)[: 2 if rival else 1]
        starts = [[_start(threads, *side) for side in sides] for _ in range(effort.starts)]
    if rival is None:
        seconds = timing.time_alone(invoke, effort.rounds, effort.block_seconds)
        return result(_side(seconds, [ours for (ours,) in starts]))
    race = timing.race(invoke, rival.invoke, effort.rounds, effort.block_seconds)
    ours = _side(race.our_seconds, [start for start, _ in starts])
    theirs = _side(race.their_seconds, [start for _, start in starts])
    return result(ours, rival.name, race.speedup, race.spread, theirs)


def _side(seconds: float, starts: list[tuple[float, int]]) -> Side:
    if not starts:
        return Side(seconds)
    return Side(seconds, min(time for time, _ in starts), min(size for _, size in starts))


def _start(*arguments: object) -> tuple[float, int]:
    # With -m it would import from the working directory, which may be a clone that is not built.
    code = f"import sys; sys.path[:] = {sys.path!a}; {_FIRST_RUN}"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if child.returncode:
        cause = child.stderr.strip().rpartition("\n")[2] or f"status {child.returncode}"
        raise RuntimeError(f"a fresh process could not run it: {cause}")
    seconds, size = child.stdout.split()[-2:]
    return float(seconds), int(size)

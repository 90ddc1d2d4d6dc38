"""Everything that is measured of one model, for us and for LiteRT as it comes."""

import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from nnapi_shim.toolkit.interpreters import open_delegated
from nnapi_shim.toolkit.random_inputs import RandomInputs, Spans
from nnapi_shim.toolkit.sources import Source
from nnapi_shim.toolkit.timing import race_model

_FIRST_RUN = "from nnapi_shim.toolkit.first_run import main; main(*sys.argv[1:])"


@dataclass(frozen=True)
class Effort:
    rounds: int
    block_seconds: float
    starts: int  # Fresh processes for each side.


@dataclass(frozen=True)
class Side:
    seconds: float  # Of one warm run.
    # The least of all starts, if there were any. The time includes importing NumPy and LiteRT.
    first_result_seconds: float | None = None
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Result:
    model: str
    signature: str | None
    threads: int
    nodes_left: int
    speedup: float
    quartiles: tuple[float, float]
    ours: Side
    theirs: Side


def measure(
    source: Source,
    threads: int,
    effort: Effort,
    options: Mapping[str, Any],
    spans: Spans,
) -> Result:
    """Raises RuntimeError or ValueError, as the host does, for a model that it cannot run."""
    content = source.content
    reports = open_delegated(content, threads, **options)[1]
    inputs = RandomInputs(content, spans).draw(np.random.default_rng(0))
    race = race_model(content, inputs, threads, effort.rounds, effort.block_seconds, **options)
    settings = [f"{key}={value}" for key, value in options.items()]
    with NamedTemporaryFile(suffix=".tflite") as file:  # A package's joined model has no other.
        file.write(content)
        file.flush()
        starts = [
            (_start(file.name, threads, "ours", *settings), _start(file.name, threads, "theirs"))
            for _ in range(effort.starts)
        ]
    ours = _side(race.our_seconds, [start for start, _ in starts])
    theirs = _side(race.their_seconds, [start for _, start in starts])
    left = sum(len(report.declined) for report in reports)
    return Result(
        source.name, source.signature, threads, left, race.speedup, race.spread, ours, theirs
    )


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

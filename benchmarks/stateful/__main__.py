"""Races small models with control flow, state or varying shapes against stock LiteRT.

    python -m benchmarks.stateful [--rounds N] [--only TEXT]

Both run on one thread, and take turns at the same inputs. The time is that of `invoke`, as the mean
of each input's best round. "First pass" is the median speed in the round when shapes are still new.
"""

import argparse
import time
from collections.abc import Sequence

import numpy as np

from benchmarks.stateful.models import CASES, Case
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.interpreters import (
    Interpreter,
    Kernels,
    open_delegated,
    open_plain,
    run,
    set_inputs,
)
from nnapi_shim.toolkit.writer import write_model

_FEEDS = 40


def _seconds(interpreter: Interpreter, feeds: Sequence[Sequence[Array]]) -> list[float]:
    seconds = []
    for feed in feeds:
        set_inputs(interpreter, feed)
        start = time.perf_counter()
        interpreter.invoke()
        seconds.append(time.perf_counter() - start)
    return seconds


def race(name: str, case: Case, rounds: int) -> str:
    content, rng = write_model(*case.graphs), np.random.default_rng(0)
    ours, reports = open_delegated(content, rest=Kernels.DEFAULT)
    sides = open_plain(content, Kernels.DEFAULT), ours
    first, *feeds = (case.draw(rng) for _ in range(_FEEDS + 1))
    for desired, actual in zip(*(run(side, first) for side in sides), strict=True):
        steps = 3 if desired.dtype == np.int8 else 1e-3
        np.testing.assert_allclose(actual.astype(float), desired, 1e-3, steps, err_msg=name)

    times = np.array([[_seconds(side, feeds) for side in sides] for _ in range(rounds)])
    theirs, mine = times.min(axis=0).mean(axis=1)
    first_pass = np.median(times[0, 0] / times[0, 1])
    partitions = sum(len(report.partitions) for report in reports)
    left = sum(len(report.declined) for report in reports)
    speeds = f"{theirs / mine:8.2f}{first_pass:12.2f}"
    return f"{name:28}{partitions:11}{left:11}{theirs * 1e6:12.1f}{mine * 1e6:10.1f}{speeds}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", default="")
    args = parser.parse_args()
    print(f"{'':28} Partitions Nodes left  LiteRT, us  Ours, us   Speed  First pass")
    for name, make in CASES.items():
        if args.only in name:
            print(race(name, make(), args.rounds), flush=True)


if __name__ == "__main__":
    main()

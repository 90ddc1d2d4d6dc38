"""Runs models from twelve threads, beside busy processes and forks, and compares all results.

python -m benchmarks.endurance.stress [--seconds 600]
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
import timeit
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

from benchmarks.endurance.models import Network
from nnapi_shim import Session
from nnapi_shim.client import Compilation
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.train import Trainer

CALLERS, POOL_THREADS, RUNS_TO_A_COMPILATION = 12, 4, 50
NETWORK = Network(48, 48, 32)
# Consecutive runs get different inputs, so that a stale output is noticed.
INPUTS = [NETWORK.inputs(seed) for seed in range(3)]

Runner = Callable[[int], bytes]  # From a position in INPUTS to the result.


def compiled(threads: int) -> Runner:
    compilation = Compilation(NETWORK.model(), threads=threads)
    return lambda position: compilation.run(*INPUTS[position])[0].tobytes()


def delegated(threads: int) -> Runner:
    interpreter, [report] = open_delegated(NETWORK.file(), threads)
    assert not report.declined
    return lambda position: run(interpreter, INPUTS[position])[0].tobytes()


def in_session(threads: int) -> Runner:
    session = Session(NETWORK.file(), threads=threads)
    return lambda position: next(iter(session.run(INPUTS[position]).values())).tobytes()


def as_compiled_model(threads: int) -> Runner:
    run_model = NETWORK.compiled_model(threads)
    return lambda position: run_model(INPUTS[position]).tobytes()


def trained(threads: int) -> bytes:
    """The file after a few steps."""
    trainer = Trainer(NETWORK.file(), threads=threads)
    x = [np.stack(each) for each in zip(*INPUTS, strict=True)]
    trainer.fit(x, x[0], epochs=2)
    return trainer.to_bytes()


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            spinning = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
            stack.callback(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", spinning])).kill
            )
        yield


def stress(seconds: float) -> Counter[str]:
    """Counts the runs of each kind, the forks, and the results that were `wrong`."""
    expected = list(map(compiled(threads=1), range(len(INPUTS))))
    expected_file = trained(threads=1)
    shared, session = compiled(POOL_THREADS), in_session(POOL_THREADS)
    makers = {
        "shared": lambda: shared,
        "separate": partial(compiled, POOL_THREADS),
        "delegated": partial(delegated, POOL_THREADS),
        "session": lambda: session,
        "compiled model": partial(as_compiled_model, POOL_THREADS),
    }

    def count_wrong(runner: Runner, runs: int) -> int:
        return sum(runner(i % len(INPUTS)) != expected[i % len(INPUTS)] for i in range(runs))

    def keep_running(kind: str) -> Counter[str]:
        wrong = count_wrong(makers[kind](), RUNS_TO_A_COMPILATION)
        return Counter({kind: RUNS_TO_A_COMPILATION, "wrong": wrong})

    def train() -> Counter[str]:
        return Counter(trained=1, wrong=trained(POOL_THREADS) != expected_file)

    def fork() -> Counter[str]:
        if (child := os.fork()) == 0:
            try:
                os._exit(sum(count_wrong(make(), len(INPUTS)) for make in makers.values()))
            finally:
                os._exit(1)
        return Counter(forks=1, wrong=os.waitpid(child, 0)[1] != 0)

    def until_the_end(work: Callable[[], Counter[str]]) -> Counter[str]:
        counts = work()
        while time.monotonic() < end:
            counts += work()
        return counts

    end = time.monotonic() + seconds
    works = [*(partial(keep_running, kind) for kind in makers), train]
    with busy_processes(len(os.sched_getaffinity(0))), ThreadPoolExecutor(CALLERS) as callers:
        runs = callers.map(until_the_end, itertools.islice(itertools.cycle(works), CALLERS))
        return sum(runs, until_the_end(fork))


def oversubscription() -> float:
    """The slowdown of a run when there are four threads for each core."""
    cores = len(os.sched_getaffinity(0))
    runners = [partial(compiled(threads), 0) for threads in (cores, 4 * cores)]
    rounds = [[timeit.timeit(runner, number=20) for runner in runners] for _ in range(50)]
    right, crowded = map(sum, zip(*rounds, strict=True))
    return crowded / right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    print(f"four times the threads: {oversubscription():.2f} times as long")
    counts = stress(seconds)
    print(*(f"{name}: {counts[name]}" for name in dict.fromkeys([*counts, "wrong"])), sep="\n")
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()

"""Runs a fuzzer's cases in another process, so that a crash or a hang is one case's failure.

A fuzzer is a module with `run_case(rng)`. That returns True for a right answer and False for an
error that the product may give, and raises for anything else.
"""

import importlib
import itertools
import os
import resource
import signal
import time
from dataclasses import dataclass, field
from functools import partial

import nnapi_shim
from nnapi_shim.conformance.modes import Trial
from nnapi_shim.conformance.rule import Rule
from nnapi_shim.conformance.runner import Verdict
from nnapi_shim.conformance.suite.draft import generator
from nnapi_shim.conformance.workers import run_trials

FUZZERS = ("calls", "extremes", "indices", "extents", "files", "compiled", "hosts", "training")

# A busy machine stretches the clock, so a case that spins is caught by its CPU time.
_CPU_SECONDS = 60
_WALL_SECONDS = 600
_MAX_FAILURES = 20


@dataclass
class Tally:
    fuzzer: str
    answered: int = 0
    refused: int = 0
    failures: list[str] = field(default_factory=list)
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0

    def __str__(self):
        cases = self.answered + self.refused + len(self.failures)
        return (
            f"{self.fuzzer}: {cases} cases in {self.wall_seconds:.0f} s "
            f"({self.cpu_seconds:.0f} s of CPU): {self.answered} right answers, "
            f"{self.refused} errors, {len(self.failures)} failures"
        )


def run_case(fuzzer, seed, number):
    """One case, in this process. It depends on these three alone."""
    module = importlib.import_module(f"tests.fuzz.{fuzzer}")
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)  # Its signal ends the process.
    return module.run_case(generator(fuzzer, seed, number))


def _check(fuzzer, seed, number, _library, _device):
    if not run_case(fuzzer, seed, number):
        raise NotImplementedError  # How a rule says that the library declined.


def run_campaign(fuzzer, seed, numbers, report=lambda failure: None, jobs=1):
    """Runs the cases with these numbers, and reports each failure as it happens."""
    tally = Tally(fuzzer)
    wall, cpu = time.monotonic(), _workers_cpu_seconds()
    numbers = itertools.takewhile(lambda _: len(tally.failures) < _MAX_FAILURES, numbers)
    rules = (Rule(str(n), fuzzer, partial(_check, fuzzer, seed, n)) for n in numbers)
    trials = (Trial(rule, "validation") for rule in rules)
    for trial, outcome in run_trials(trials, nnapi_shim.library_path(), None, jobs, _WALL_SECONDS):
        tally.answered += outcome.verdict is Verdict.PASSED
        tally.refused += outcome.verdict is Verdict.UNSUPPORTED
        if outcome.verdict is Verdict.FAILED:
            replay = f"make fuzz FUZZERS={fuzzer} SEED={seed} CASE={trial.case.name}"
            if sanitizer := os.environ.get("SANITIZER"):
                replay += f" SANITIZER={sanitizer}"
            tally.failures.append(f"{outcome.reason}\n  replay: {replay}")
            report(tally.failures[-1])
    tally.wall_seconds, tally.cpu_seconds = time.monotonic() - wall, _workers_cpu_seconds() - cpu
    return tally


def _workers_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime

"""What every report is made from."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from nnapi_shim.conformance.modes import Trial
from nnapi_shim.conformance.runner import Verdict
from nnapi_shim.conformance.workers import Result


@dataclass(frozen=True)
class Run:
    target: str  # The library and the device, in words.
    command: Sequence[str]  # Tests the same target on the same cases, given a filter and a mode.
    results: Sequence[Result]
    seconds: float

    @property
    def summary(self) -> str:
        count = tally(self.results)
        counts = ", ".join(f"{count[verdict]:,} {verdict.value}" for verdict in Verdict)
        return f"{counts} in {self.seconds:.1f} s"

    def rerun(self, trial: Trial) -> str:
        """The shell command that runs this trial alone."""
        return shlex.join([*self.command, "--filter", f"^{trial.case.name}$", "--mode", trial.mode])


def title(trial: Trial) -> str:
    return f"{trial.case.name} ({trial.mode})"


def tally(results: Iterable[Result]) -> Counter[Verdict]:
    return Counter(outcome.verdict for _, outcome in results)


def failures(results: Iterable[Result]) -> list[Result]:
    failed = (result for result in results if result.outcome.verdict is Verdict.FAILED)
    return sorted(failed, key=lambda result: title(result.trial))


def grouped(
    results: Iterable[Result], key: Callable[[Trial], str] = lambda trial: trial.subject
) -> dict[str, list[Result]]:
    """In the order of the keys, and within each in that of the titles."""
    groups = defaultdict(list)
    for result in sorted(results, key=lambda result: (key(result.trial), title(result.trial))):
        groups[key(result.trial)].append(result)
    return dict(groups)

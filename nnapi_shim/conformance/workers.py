"""Runs trials in other processes, so that a crash or a hang fails one trial and no more."""

from __future__ import annotations

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import NamedTuple

from nnapi_shim.client import Library
from nnapi_shim.conformance.judge import TrialError
from nnapi_shim.conformance.modes import MODES, Trial
from nnapi_shim.conformance.rule import Rule
from nnapi_shim.conformance.runner import Outcome, Verdict, run_trial

TRIAL_SECONDS = 60  # For each thread of the trial's mode.

# A new interpreter with our import path. A fork would inherit a driver's threads and locks, and
# multiprocessing's spawn would run the caller's main module again.
_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as w; w.serve(sys.argv[1])"


class Result(NamedTuple):
    trial: Trial
    outcome: Outcome


def run_trials(
    trials: Iterable[Trial],
    library: Path,
    device: str | None,
    jobs: int,
    time_limit: float = TRIAL_SECONDS,
) -> Iterator[Result]:
    """Yields the results as they arrive."""
    waiting = iter(trials)
    workers: list[_Worker] = []
    with tempfile.TemporaryDirectory() as scratch:

        def hire(trial: Trial) -> None:
            workers.append(_Worker(library, device, Path(scratch), time_limit))
            workers[-1].begin(trial)

        try:
            for _, trial in zip(range(jobs), waiting, strict=False):
                hire(trial)
            while workers:
                patience = min(worker.deadline for worker in workers) - time.monotonic()
                wait([worker.connection for worker in workers], max(patience, 0))
                for worker in [worker for worker in workers if worker.has_ended()]:
                    result = worker.collect()
                    following = next(waiting, None)
                    if following and worker.process.returncode is None:
                        worker.begin(following)
                    else:
                        workers.remove(worker)
                        worker.dismiss()
                        if following:
                            hire(following)
                    yield result
        finally:
            for worker in workers:
                worker.dismiss()


def probe(library: Path, device: str | None) -> str | None:
    """Why nothing can be tested, or None. Merely loading a damaged library can kill a process."""
    trial = Trial(Rule("probe", "", _find_device), "validation")
    [(_, outcome)] = run_trials([trial], library, device, jobs=1)
    if outcome.verdict is Verdict.PASSED:
        return None
    return outcome.reason if str(library) in outcome.reason else f"{library}: {outcome.reason}"


def _find_device(library: Library, device: str | None) -> None:
    if device is not None:
        try:
            library.device(device)
        except LookupError as error:
            raise TrialError(error) from error


class _Worker:
    def __init__(self, library: Path, device: str | None, scratch: Path, time_limit: float) -> None:
        self._time_limit = time_limit
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
            )
        self.connection.send((library, device, scratch))

    def begin(self, trial: Trial) -> None:
        self._trial = trial
        self._log.truncate(0)
        self._allowed = self._time_limit * MODES[trial.mode].threads
        self.deadline = time.monotonic() + self._allowed
        with suppress(ConnectionError):  # If it has died, `collect` says how.
            self.connection.send(trial)

    def has_ended(self) -> bool:
        return self.connection.poll() or time.monotonic() >= self.deadline

    def collect(self) -> Result:
        if not self.connection.poll():
            self._kill()
            return self._failure(f"no answer within {self._allowed:g} s")
        try:
            return Result(self._trial, self.connection.recv())
        except (EOFError, ConnectionError):
            status = self.process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return self._failure(f"the process ended ({cause})")

    def dismiss(self) -> None:
        self._kill()
        self.connection.close()
        self._log.close()

    def _kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _failure(self, reason: str) -> Result:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        if lines:
            reason += f"; it last printed: {lines[-1]}"
        return Result(self._trial, Outcome(Verdict.FAILED, reason))


def serve(descriptor: str) -> None:
    """The life of a worker. It ends by being killed, or with its parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = Connection(int(descriptor))
    path, device, scratch = connection.recv()
    tempfile.tempdir = str(scratch)  # The parent removes it, even after a crash here.
    load = cache(Library)
    while True:
        trial = connection.recv()
        try:
            outcome = run_trial(trial, load(path), device)
        except OSError as error:
            outcome = Outcome(Verdict.FAILED, str(error))
        connection.send(outcome)

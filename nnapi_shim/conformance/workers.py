"""Runs trials in other processes, so that a crash or a hang fails one trial and no more."""

from __future__ import annotations

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import NamedTuple

from nnapi_shim.client import Library
from nnapi_shim.conformance.modes import Trial
from nnapi_shim.conformance.runner import Outcome, Verdict, run_trial

TRIAL_SECONDS = 120.0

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
        self.deadline = time.monotonic() + self._time_limit
        with suppress(ConnectionError):  # If it has died, `collect` says how.
            self.connection.send(trial)

    def has_ended(self) -> bool:
        return self.connection.poll() or time.monotonic() >= self.deadline

    def collect(self) -> Result:
        if not self.connection.poll():
            self._kill()
            return self._failure(f"no answer within {self._time_limit:g} s")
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
    library = Library(path)
    while True:
        connection.send(run_trial(connection.recv(), library, device))

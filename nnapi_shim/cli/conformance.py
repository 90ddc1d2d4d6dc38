"""`nnapi-shim conformance`."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import track

from nnapi_shim.cli._console import InputError, Status, err, out
from nnapi_shim.client import Library, NnapiError
from nnapi_shim.conformance import report
from nnapi_shim.conformance.cases import CaseFileError, read_cases
from nnapi_shim.conformance.modes import DEFAULT_MODES, MODES, Trial, trials
from nnapi_shim.conformance.runner import Verdict
from nnapi_shim.conformance.workers import run_trials

_ALL = "all"


def conformance(
    cases: Annotated[
        Path, typer.Option(metavar="DIR", help="A folder of case files, or one such file.")
    ],
    library: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The libneuralnetworks.so to test. Default: ours."),
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compile for this device alone.")
    ] = None,
    text: Annotated[
        str,
        typer.Option(
            "--filter", metavar="TEXT", help="Only cases with this in their name or operation."
        ),
    ] = "",
    modes: Annotated[
        list[str] | None,
        typer.Option(
            "--mode",
            metavar="MODE",
            help=f"How to run: {', '.join(MODES)} or {_ALL}. May be repeated. "
            f"Default: {' and '.join(DEFAULT_MODES)}.",
        ),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Processes. Default: one for each core.")
    ] = None,
) -> Status:
    """Test an NNAPI library against conformance cases."""
    path = _check_target(library, device)
    chosen = _choose(cases, text, modes or list(DEFAULT_MODES))
    began = time.monotonic()
    running = run_trials(chosen, path, device, jobs or len(os.sched_getaffinity(0)))
    results = list(
        track(
            running,
            "Running",
            len(chosen),
            console=err,
            transient=True,
            disable=not err.is_terminal,
        )
    )

    out.print(report.table_by_operation(results))
    for line in report.failures(results):
        out.print(line, soft_wrap=True)
    out.print(f"{report.summary(results)} in {time.monotonic() - began:.1f} s")
    failed = any(outcome.verdict is Verdict.FAILED for _, outcome in results)
    return Status.MISMATCH if failed else Status.SUCCESS


def _check_target(path: Path | None, device: str | None) -> Path:
    library = Library(path)
    if device is not None:
        try:
            library.device(device)
        except (LookupError, NnapiError) as error:
            raise InputError(error) from error
    return library.path


def _choose(folder: Path, text: str, modes: list[str]) -> list[Trial]:
    for mode in modes:
        if mode not in (*MODES, _ALL):
            raise InputError(f"no mode is named {mode!r}; choose from {', '.join(MODES)}, {_ALL}")
    try:
        cases = read_cases(folder)
    except CaseFileError as error:
        raise InputError(error) from error
    named = [case for case in cases if text.lower() in f"{case.name} {case.subject.name}".lower()]
    chosen = trials(named, MODES if _ALL in modes else modes)
    if not chosen:
        raise InputError(f"no case in {folder} matches {text!r} and suits {' or '.join(modes)}")
    return chosen

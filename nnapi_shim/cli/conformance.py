"""`nnapi-shim conformance`."""

import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from rich.progress import track

from nnapi_shim import library_path
from nnapi_shim.cli._console import InputError, Status, err, out
from nnapi_shim.cli._files import check_writable, write_files
from nnapi_shim.conformance import report
from nnapi_shim.conformance.cases import SUFFIX, Case, CaseFileError, write_cases
from nnapi_shim.conformance.modes import DEFAULT_MODES, MODES, Trial, trials
from nnapi_shim.conformance.rule import Rule
from nnapi_shim.conformance.runner import Verdict
from nnapi_shim.conformance.specs import read_cases_and_specs
from nnapi_shim.conformance.workers import TRIAL_SECONDS, probe, run_trials

_ALL = "all"
_MAX_SHRUNK = 3

_Item = TypeVar("_Item")


def _option(metavar: str, help: str, *names: str, **rules: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **rules)


def conformance(
    library: Annotated[Path | None, _option("PATH", "The library to test. Default: ours.")] = None,
    device: Annotated[str | None, _option("NAME", "Compile for this device alone.")] = None,
    cases: Annotated[
        Path | None,
        _option("DIR", "Case files or AOSP specs (executed). Default: the built-in suite."),
    ] = None,
    text: Annotated[
        str, _option("TEXT", "Only cases with this in their name; ^NAME$ for one.", "--filter")
    ] = "",
    modes: Annotated[
        list[str] | None,
        _option(
            "MODE",
            f"{', '.join(MODES)} or {_ALL}; may be repeated. Default: {', '.join(DEFAULT_MODES)}.",
            "--mode",
        ),
    ] = None,
    jobs: Annotated[int | None, _option("N", "Processes. Default: one a core.", min=1)] = None,
    junit: Annotated[Path | None, _option("FILE", "Write the results as JUnit XML.")] = None,
    html: Annotated[Path | None, _option("FILE", "Write the results as a web page.")] = None,
    seed: Annotated[int, _option("N", "Varies the built-in suite.", min=0)] = 0,
    timeout: Annotated[
        int, _option("SECONDS", "How long a case may take.", min=1, max=86400)
    ] = TRIAL_SECONDS,
) -> Status:
    """Test an NNAPI library for conformance."""
    modes = _check_modes(modes or DEFAULT_MODES)
    documents = [
        (p, make) for p, make in ((junit, report.junit_xml), (html, report.html_page)) if p
    ]
    for file, _ in documents:
        check_writable(file)
    stored = None if cases is None else _read(cases)
    path = (library or library_path()).resolve()
    if fault := probe(path, device):
        raise InputError(fault)
    chosen = trials(_select(stored, seed, text), modes)
    if not chosen:
        source = cases or "the built-in suite"
        raise InputError(f"no case in {source} matches {text!r} and suits {' or '.join(modes)}")

    began = time.monotonic()
    running = run_trials(chosen, path, device, jobs or len(os.sched_getaffinity(0)), timeout)
    results = list(_progress(running, "Running", len(chosen)))
    target = f"{path}, on {device}" if device else str(path)
    command = _command(
        library=library and path, device=device, cases=cases and cases.resolve(), seed=seed
    )
    run = report.Run(target, command, results, time.monotonic() - began)

    write_files({file: make(run).encode() for file, make in documents})
    report.print_run(run, out)
    failed = [trial for trial, outcome in results if outcome.verdict is Verdict.FAILED]
    if cases is None:
        _save_shrunk(failed, seed, path, device, timeout)
    return Status.MISMATCH if failed else Status.SUCCESS


def _progress(items: Iterable[_Item], label: str, total: int | None = None) -> Iterable[_Item]:
    return track(items, label, total, console=err, transient=True, disable=not err.is_terminal)


def _command(**options: object) -> list[str]:
    words = ["nnapi-shim", "conformance"]
    for name, value in options.items():
        words += [f"--{name}", str(value)] if value else []
    return words


def _check_modes(modes: Sequence[str]) -> list[str]:
    for mode in modes:
        if mode not in (*MODES, _ALL):
            raise InputError(f"no mode is named {mode!r}; choose from {', '.join(MODES)}, {_ALL}")
    return list(MODES if _ALL in modes else modes)


def _read(path: Path) -> list[Case]:
    try:
        return read_cases_and_specs(path, lambda fault: err.print(fault, soft_wrap=True))
    except CaseFileError as error:
        raise InputError(error) from error


def _select(stored: list[Case] | None, seed: int, text: str) -> list[Case | Rule]:
    is_whole_name = text.startswith("^") and text.endswith("$")
    name = text[1:-1] if is_whole_name else text
    found: list[Case | Rule]
    if stored is None:
        from nnapi_shim.conformance import suite  # It loads the op table, which is slow.

        found = [*_progress(suite.cases(seed, name), "Generating"), *suite.rules(name)]
    else:
        found = [c for c in stored if name.lower() in f"{c.name} {c.subject.name}".lower()]
    return [case for case in found if case.name == name or not is_whole_name]


def _save_shrunk(
    failed: Sequence[Trial], seed: int, library: Path, device: str | None, timeout: int
) -> None:
    """Writes the smallest failing part of the first few random graphs to the working directory."""
    from nnapi_shim.conformance import suite

    saved: set[str] = set()
    for case, mode in failed:
        if isinstance(case, Rule) or case.name in saved or len(saved) == _MAX_SHRUNK:
            continue

        def fails(part: Case, mode: str = mode) -> bool:
            results = run_trials(trials([part], [mode]), library, device, 1, timeout)
            return any(outcome.verdict is Verdict.FAILED for _, outcome in list(results))

        if smallest := suite.shrink(case, seed, fails):
            file = Path(case.name + SUFFIX)
            write_cases(file, [smallest])
            saved.add(case.name)
            operations = ", ".join(operation.code.name for operation in smallest.main.operations)
            out.print(f"{case.name} still fails as {operations}: saved in {file}", soft_wrap=True)

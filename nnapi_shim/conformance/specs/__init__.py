"""Reads the language of AOSP's test specs (see docs/specs.md).

A spec is Python that calls `operands`, `model`, `example` and the converters of `variations` and
`lifetimes`, so the names in CamelCase there are the language's. It only declares things. Once it
has run, each example becomes a `Draft`, each variation makes another of that, and each is a case.
"""

import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nnapi_shim.conformance import cases
from nnapi_shim.conformance.cases import Case, CaseFileError
from nnapi_shim.conformance.specs.spec import SUFFIX, Spec

__all__ = ["read_cases_and_specs", "read_spec"]


def read_cases_and_specs(path: Path, report: Callable[[str], None]) -> list[Case]:
    """The cases of one file, or of all case files and specs under a folder.

    A folder's unreadable specs are each reported and left out. Raises CaseFileError.
    """
    if not path.is_dir():
        return read_spec(path) if path.name.endswith(SUFFIX) else cases.read_cases(path)
    specs = sorted(path.rglob(f"*{SUFFIX}"))
    found = cases.read_cases(path) if not specs or any(path.rglob(f"*{cases.SUFFIX}")) else []
    for spec in specs:
        try:
            found += read_spec(spec)
        except CaseFileError as error:
            report(str(error))
    return found


def read_spec(path: Path) -> list[Case]:
    """Executes the file. Raises CaseFileError, whatever goes wrong in it."""
    try:
        with np.errstate(all="ignore"):
            found = list(Spec(path).cases())
        for case in found:
            cases.check_case(case)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"line {frame.lineno}: " for frame in frames if frame.filename == str(path)]
        cause = " ".join(f"{''.join(lines[-1:])}{type(error).__name__}: {error}".split())
        raise CaseFileError(f"{path} is not a readable spec: {cause}") from error
    return found

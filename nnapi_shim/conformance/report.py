"""Presents results in a terminal."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from nnapi_shim.conformance.runner import Verdict
from nnapi_shim.conformance.workers import Result

_STYLES = {Verdict.PASSED: "green", Verdict.FAILED: "bold red", Verdict.UNSUPPORTED: "yellow"}


def table_by_operation(results: Sequence[Result]) -> Table:
    counts: defaultdict[str, Counter[Verdict]] = defaultdict(Counter)
    for trial, outcome in results:
        counts[trial.case.subject.name][outcome.verdict] += 1
    table = Table("Operation", box=None)
    for verdict in Verdict:
        table.add_column(verdict.value.title(), justify="right")
    for name, count in sorted(counts.items()):
        table.add_row(
            name, *(Text(str(count[v] or "-"), _STYLES[v] * bool(count[v])) for v in Verdict)
        )
    return table


def failures(results: Sequence[Result]) -> Iterator[Text]:
    for trial, outcome in sorted(results, key=lambda r: (r.trial.case.name, r.trial.mode)):
        if outcome.verdict is Verdict.FAILED:
            label = ("FAILED", _STYLES[Verdict.FAILED])
            yield Text.assemble(label, f" {trial.case.name} ({trial.mode}): {outcome.reason}")


def summary(results: Sequence[Result]) -> str:
    count = Counter(outcome.verdict for _, outcome in results)
    return ", ".join(f"{count[verdict]:,} {verdict.value}" for verdict in Verdict)

"""A table by operation, then the failures."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nnapi_shim._printable import printable
from nnapi_shim.conformance.report.run import Run, failures, grouped, tally, title
from nnapi_shim.conformance.runner import Verdict

_STYLES = {Verdict.PASSED: "green", Verdict.FAILED: "bold red", Verdict.UNSUPPORTED: "yellow"}


def print_run(run: Run, console: Console) -> None:
    table = Table("Operation", box=None)
    for verdict in Verdict:
        table.add_column(verdict.value.title(), justify="right")
    for subject, results in grouped(run.results).items():
        count = tally(results)
        cells = (Text(str(count[v]), _STYLES[v]) if count[v] else "-" for v in Verdict)
        table.add_row(subject, *cells)
    console.print(table)

    for trial, outcome in failures(run.results):
        label = ("FAILED ", _STYLES[Verdict.FAILED])
        line = Text.assemble(label, printable(f"{title(trial)}: {outcome.reason}"))
        console.print(line, soft_wrap=True)
        console.print(Text(f"  {printable(run.rerun(trial))}", "dim"), soft_wrap=True)
    console.print(run.summary)

"""One self-contained web page: a matrix of operations by types, whose cells lead to the details.

It is built as a tree, so that no name or message can become markup.
"""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from nnapi_shim._printable import printable
from nnapi_shim.conformance.modes import Trial
from nnapi_shim.conformance.report.run import Run, failures, grouped, tally, title
from nnapi_shim.conformance.rule import Rule
from nnapi_shim.conformance.runner import Verdict
from nnapi_shim.conformance.workers import Result

_RULES = "rules"  # The column for rules of the API, which have no type.

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 78rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
table { border-spacing: 2px; font-size: .9rem; overflow-wrap: normal }
th, td { padding: .15rem .6rem; white-space: nowrap }
thead th { position: sticky; top: 0; background: Canvas; white-space: normal; min-width: 4.5rem }
tr th:first-child { text-align: left }
tbody th { font-weight: normal }
td { text-align: center; border-radius: 3px }
td a { display: block; color: inherit }
.passed { background: #2da44e33 }
.unsupported { background: #d4a72c44 }
.failed { background: #cf222e; color: white; font-weight: bold }
section { margin: .5rem 0; padding: .1rem 1rem; border-left: 4px solid #8884 }
section:target { border-color: #cf222e; background: #8881 }
dt { font-weight: 600; margin-top: .6rem }
dd { margin-left: 1rem }
code { user-select: all; opacity: .8 }
"""


def html_page(run: Run) -> str:
    page = Element("html", lang="en")
    head = _add(page, "head")
    _add(head, "meta", charset="utf-8")
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"NNAPI conformance: {run.summary}")
    _add(head, "style").text = _STYLE

    body = _add(page, "body")
    _add(body, "h1", "NNAPI conformance")
    _add(body, "p", run.target)
    _add(_add(body, "p"), "strong", run.summary)
    _add(body, "p", "A cell counts the trials that passed, out of all. Follow one for the rest.")
    rows = {name: grouped(results, _column) for name, results in grouped(run.results).items()}
    _add_matrix(body, rows)
    unpassed = [
        (subject, column, results)
        for subject, cells in rows.items()
        for column, results in cells.items()
        if _worst(results) is not Verdict.PASSED
    ]
    for cell in sorted(unpassed, key=lambda cell: _worst(cell[2]) is not Verdict.FAILED):
        _add_details(body, run, *cell)
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes)
    element.text = printable(text)
    return element


def _column(trial: Trial) -> str:
    if isinstance(trial.case, Rule):
        return _RULES
    return trial.case.subject_type.name.removeprefix("TENSOR_").lower()


def _worst(results: Sequence[Result]) -> Verdict:
    count = tally(results)
    return next(v for v in (Verdict.FAILED, Verdict.UNSUPPORTED, Verdict.PASSED) if count[v])


def _add_matrix(body: Element, rows: dict[str, dict[str, list[Result]]]) -> None:
    columns = sorted({column for cells in rows.values() for column in cells})
    table = _add(body, "table", id="matrix")
    heading = _add(_add(table, "thead"), "tr")
    for column in ("Operation", *columns):
        _add(heading, "th", column.replace("_", " "), scope="col")
    lines = _add(table, "tbody")
    for subject, cells in rows.items():
        line = _add(lines, "tr")
        _add(line, "th", subject, scope="row")
        for column in columns:
            cell = _add(line, "td")
            if results := cells.get(column):
                count, worst = tally(results), _worst(results)
                cell.set("class", worst.value)
                cell.set("title", ", ".join(f"{count[v]} {v.value}" for v in Verdict if count[v]))
                if worst is Verdict.PASSED:
                    cell.text = str(len(results))
                else:
                    share = f"{count[Verdict.PASSED]} / {len(results)}"
                    _add(cell, "a", share, href=f"#{subject}-{column}")


def _add_details(
    body: Element, run: Run, subject: str, column: str, results: Sequence[Result]
) -> None:
    section = _add(body, "section", id=f"{subject}-{column}")
    _add(section, "h2", f"{subject}: {column}")
    entries = _add(section, "dl")
    for trial, outcome in failures(results):
        _add(entries, "dt", title(trial))
        _add(entries, "dd", outcome.reason)
        _add(_add(entries, "dd"), "code", run.rerun(trial))
    reasons = Counter(o.reason for _, o in results if o.verdict is Verdict.UNSUPPORTED)
    for reason, count in reasons.most_common():
        _add(entries, "dt", f"{count} unsupported")
        _add(entries, "dd", reason)
    _add(_add(section, "p"), "a", "Back to the matrix", href="#matrix")

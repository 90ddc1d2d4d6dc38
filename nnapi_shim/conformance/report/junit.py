"""JUnit XML, for CI systems: a test suite for each operation, with unsupported cases skipped."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from nnapi_shim._printable import printable
from nnapi_shim.conformance.report.run import Run, grouped, tally, title
from nnapi_shim.conformance.runner import Verdict
from nnapi_shim.conformance.workers import Result


def junit_xml(run: Run) -> str:
    totals = _totals(printable(run.target), run.results)
    del totals["skipped"]  # Jenkins's junit-10.xsd allows it only on a test suite.
    root = Element("testsuites", totals, time=f"{run.seconds:.3f}")
    for subject, results in grouped(run.results).items():
        suite = SubElement(root, "testsuite", _totals(subject, results))
        for trial, outcome in results:
            case = SubElement(suite, "testcase", classname=subject, name=printable(title(trial)))
            if outcome.verdict is Verdict.FAILED:
                failure = SubElement(case, "failure", message=printable(outcome.reason))
                failure.text = printable(run.rerun(trial))
            elif outcome.verdict is Verdict.UNSUPPORTED:
                SubElement(case, "skipped", message=printable(outcome.reason))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _totals(name: str, results: Sequence[Result]) -> dict[str, str]:
    count = tally(results)
    return {
        "name": name,
        "tests": str(len(results)),
        "failures": str(count[Verdict.FAILED]),
        "errors": "0",
        "skipped": str(count[Verdict.UNSUPPORTED]),
    }

"""The built-in suite, run as a vendor would, pins each fault on the right operation or rule."""

from xml.etree import ElementTree

import pytest

from nnapi_shim.cli import main
from nnapi_shim.conformance import suite
from nnapi_shim.conformance.cases import read_cases
from tests.support.libraries import wrapped_library

pytestmark = pytest.mark.slow

LOGICAL = {"LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR"}
NOTES = {
    "Model_addOperation": "last.operation = type;",
    "Execution_setOutput": "last.output = buffer; last.length = length;",
}


def after_computing(operation, statement):
    """Faults that run a statement whenever this operation has been computed."""
    compute = "int result = REAL(ANeuralNetworksExecution_compute)(execution);"
    spoil = f"if (last.operation == ANEURALNETWORKS_{operation}) {statement}"
    return NOTES | {"Execution_compute": f"{compute} {spoil} return result;"}


@pytest.fixture
def conformance(tmp_path, monkeypatch):
    """Runs the command on a wrapped library, and returns the root of its JUnit report."""
    monkeypatch.chdir(tmp_path)

    def run(text, faults, *options):
        library = str(wrapped_library(tmp_path, **faults))
        with pytest.raises(SystemExit) as ending:
            main(["conformance", "--library", library, "--filter", text, "--junit", "j", *options])
        report = ElementTree.parse("j").getroot()
        assert ending.value.code == (report.get("failures") != "0")
        return report

    return run


def blamed(report):
    return {group.get("name") for group in report if group.get("failures") != "0"}


def test_a_library_that_does_nothing_fails_every_case(conformance):
    report = conformance("op.logical", {"Execution_setOutput": "buffer = calloc(length, 1);"})
    assert blamed(report) == LOGICAL
    assert report.get("failures") == report.get("tests")


@pytest.mark.parametrize(
    ("operation", "statement", "reason"),
    [
        ("LOG", "last.output[last.length - 3] ^= 4;", "1 of "),
        ("LOGISTIC", "last.output[last.length] = 0;", "after output 0 were overwritten"),
        ("LOGICAL_NOT", "abort();", "the process ended (Aborted)"),
    ],
    ids=["slightly wrong", "overruns", "crashes"],
)
def test_a_fault_in_one_operation_is_pinned_on_it(conformance, operation, statement, reason):
    report = conformance("op.log", after_computing(operation, statement))
    assert (blamed(report), len(report)) == ({operation}, 6)
    assert all(reason in failure.get("message") for failure in report.iter("failure"))


def test_a_hang_is_pinned_on_its_operation(conformance):
    hang = after_computing("LOGICAL_OR", "pause();")
    report = conformance("op.logical", hang, "--timeout", "10", "--jobs", "4")
    assert blamed(report) == {"LOGICAL_OR"}
    assert {failure.get("message") for failure in report.iter("failure")} == {
        "no answer within 10 s"
    }


def test_accepting_bad_operands_breaks_the_rules_of_that_operation(conformance):
    lax = {"Model_addOperation": "if (type == ANEURALNETWORKS_LOGICAL_OR) return 0;"}
    report = conformance("logical", lax, "--mode", "validation")
    assert (blamed(report), len(report)) == ({"LOGICAL_OR"}, len(LOGICAL))


def test_what_needs_newer_functions_is_unsupported_and_the_rest_passes(conformance):
    report = conformance("op.log", {"first_level": True})
    ran = {group.get("name") for group in report if group.get("skipped") != group.get("tests")}
    assert (blamed(report), ran) == (set(), {"LOGISTIC"})


def test_a_failing_random_graph_is_shrunk_to_the_culprit_and_saved(conformance, tmp_path):
    graph = next(suite.cases(0, "random."))
    culprit = graph.main.operations[1].code
    conformance(graph.name, {"Model_addOperation": f"if (type == {culprit.value}) return 4;"})
    [saved] = read_cases(tmp_path / f"{graph.name}.json.xz")
    assert [operation.code for operation in saved.main.operations] == [culprit]

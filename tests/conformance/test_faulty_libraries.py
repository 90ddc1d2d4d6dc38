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


def failed(report):
    return {case.get("name").split()[0] for case in report.findall(".//failure/..")}


def keeping_bits(bits):
    """Faults that cut the float32 results of ADD to this many bits after the point."""
    each = "for (size_t i = 0; i < last.length / 4; i++)"
    return after_computing("ADD", f"{each} ((uint32_t*)last.output)[i] &= ~0u << {23 - bits};")


def test_the_precision_of_float16_is_enough_only_when_relaxed(conformance):
    report = conformance(".add.float32", keeping_bits(10))
    assert failed(report) == {case.name for case in suite.cases(text="op.add.float32")}
    assert report.find(".//testcase[@name='relaxed.add.float32.01 (sync)']") is not None


def test_less_precision_fails_even_when_relaxed(conformance):
    report = conformance("relaxed.add.", keeping_bits(4))
    assert report.get("failures") == report.get("tests") == "2"


@pytest.mark.parametrize(
    "faults",
    [
        after_computing("TANH", "if (last.length == 1) result = ANEURALNETWORKS_OP_FAILED;"),
        after_computing("TANH", "if (last.length == 1) *(float*)last.output = 0;"),
        {
            "Execution_getOutputOperandDimensions": """
            REAL(ANeuralNetworksExecution_getOutputOperandDimensions)(execution, index, dimensions);
            dimensions[0] += !dimensions[0];
            return 0;"""
        },
    ],
    ids=["refuses", "writes an element", "reports one image"],
)
def test_mishandling_an_empty_tensor_fails_just_those_cases(conformance, faults):
    report = conformance(".tanh.float32", faults)
    assert failed(report) == {"empty.tanh.float32.01", "empty.tanh.float32.03"}


def test_a_library_of_level_1_gets_no_empty_or_relaxed_case(conformance):
    report = conformance(".tanh.float32", {"first_level": True})
    families = {(case.get("name").split(".")[0], len(case)) for case in report.iter("testcase")}
    assert (blamed(report), families) == (set(), {("op", 0), ("empty", 1), ("relaxed", 1)})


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

"""The runner blames the right thing when a library misbehaves."""

import pytest

import nnapi_shim
from nnapi_shim.client import Library
from nnapi_shim.conformance.cases import read_cases
from nnapi_shim.conformance.modes import MODES, trials
from nnapi_shim.conformance.runner import Verdict, run_trial
from nnapi_shim.conformance.workers import run_trials
from tests.support.case_files import unary_spec, write_sample, write_spec
from tests.support.libraries import wrapped_library

PASSED, FAILED, UNSUPPORTED = Verdict
IS_FLOOR = "type == ANEURALNETWORKS_FLOOR"


@pytest.fixture
def cases(tmp_path):
    return read_cases(write_sample(tmp_path))


def outcomes(cases, path, device=None):
    library = Library(path)
    return {trial.case.name: run_trial(trial, library, device) for trial in trials(cases)}


def test_our_library_passes_in_every_mode(cases):
    library = Library()
    assert {run_trial(trial, library).verdict for trial in trials(cases, MODES)} == {PASSED}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (
            {"Model_addOperation": f"if ({IS_FLOOR}) type = ANEURALNETWORKS_NEG;"},
            "is -1.5, expected 1.0",
        ),
        ({"Execution_setOutput": "buffer = malloc(length);"}, "2 of 2 elements are wrong"),
        (
            {"Execution_setOutput": "((char*)buffer)[length] = 0;"},
            "after output 0 were overwritten",
        ),
        (
            {"Execution_getOutputOperandDimensions": "*dimensions = 1; return 0;"},
            "its shape is [1]",
        ),
        ({"Execution_setReusable": "return 0;"}, "in a reusable execution"),
        ({"Compilation_setCaching": "return 5;"}, "from the cache"),
        (
            {"Compilation_getPreferredMemoryPaddingForInput": "*padding = 3; return 0;"},
            "powers of two",
        ),
    ],
)
def test_a_fault_is_found_and_described(cases, tmp_path, fault, reason):
    outcome = outcomes(cases, wrapped_library(tmp_path, **fault))["floor"]
    assert outcome.verdict is FAILED
    assert reason in outcome.reason


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"Execution_compute": "return 0;"}, "every call succeeded"),
        ({"Model_finish": "return 4;"}, "a call that must succeed"),
    ],
)
def test_an_invalid_model_must_be_refused_by_the_right_call(cases, tmp_path, fault, reason):
    assert reason in outcomes(cases, wrapped_library(tmp_path, **fault))["floor_misshapen"].reason


def test_what_an_old_library_lacks_is_unsupported(cases, tmp_path):
    path = wrapped_library(tmp_path, first_level=True)
    assert [o.verdict for o in outcomes(cases, path).values()] == [PASSED, UNSUPPORTED, PASSED]
    for mode in ("burst", "dynamic-shape"):
        assert run_trial(trials(cases, [mode])[0], Library(path)).verdict is UNSUPPORTED


@pytest.mark.parametrize(("version", "level"), [("V1_2", 3), ("V1_3_cts_only", 4)])
def test_a_case_without_a_level_has_that_of_its_file(tmp_path, version, level):
    relaxed = {"relaxed": True, "min_feature_level": None}
    spec = unary_spec(("negate", "NEG", [1], [-1], relaxed)) | {"version": version}
    cases = read_cases(write_spec(tmp_path / "negate.json.xz", spec))
    outcome = outcomes(cases, wrapped_library(tmp_path, first_level=True))["negate"]
    assert (outcome.verdict, outcome.reason) == (UNSUPPORTED, f"it needs feature level {level}")


def test_a_library_without_hardware_buffers_is_unsupported(cases, tmp_path):
    library = Library(wrapped_library(tmp_path))
    (outcome,) = {run_trial(trial, library) for trial in trials(cases, ["hardware-buffer"])}
    assert outcome.verdict is UNSUPPORTED and "has no hardware buffers" in outcome.reason


def test_what_a_device_declines_is_unsupported(cases, tmp_path):
    declining = {"Model_getSupportedOperationsForDevices": "*supportedOps = false; return 0;"}
    outcome = outcomes(cases, wrapped_library(tmp_path, **declining), "shim-cpu")["floor"]
    assert (outcome.verdict, outcome.reason) == (UNSUPPORTED, "shim-cpu declines FLOOR")


@pytest.mark.parametrize(
    ("accident", "time_limit", "reason"),
    [
        ('{ write(2, "oops\\n", 5); abort(); }', 60, "(Aborted); it last printed: oops"),
        ("_exit(0);", 60, "exit status 0"),
        pytest.param("pause();", 10, "no answer within 10 s", marks=pytest.mark.slow),
    ],
)
def test_a_crash_or_a_hang_fails_one_trial(cases, tmp_path, accident, time_limit, reason):
    path = wrapped_library(tmp_path, Model_addOperation=f"if ({IS_FLOOR}) {accident}")
    first, second = run_trials(trials(cases, ["sync"]), path, None, 1, time_limit)
    assert (first.outcome.verdict, second.outcome.verdict) == (FAILED, PASSED)
    assert reason in first.outcome.reason


def test_no_trials_need_no_workers():
    assert not list(run_trials([], nnapi_shim.library_path(), None, 2))

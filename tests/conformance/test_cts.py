"""Android's own cases, through the C API."""

import random
from collections import Counter

import pytest

from nnapi_shim.client import Library, OperationCode
from nnapi_shim.conformance.cases import read_cases
from nnapi_shim.conformance.modes import DEFAULT_MODES, MODES, trials
from nnapi_shim.conformance.runner import run_trial
from tests.support.conformance import REFERENCE_ONLY, assert_all_pass, in_workers
from tests.support.shared import shared


@pytest.fixture(scope="module")
def cases():
    return read_cases(shared("cts/cases"))


def test_each_mode_takes_the_cases_that_cts_gives_it(cases):
    assert len(trials(cases)) == 9374
    assert {case.subject for case in cases} == {code for code in OperationCode if code < 1000}
    assert Counter(trial.mode for trial in trials(cases, MODES)) == {
        **dict.fromkeys(["sync", "async", "burst", "threads"], 9313),
        **dict.fromkeys(["fenced", "device-memory", "hardware-buffer"], 9068),
        "dynamic-shape": 8542,
        "coupling": 870,
        "validation": 56 + 5,
    }


def test_one_case_of_each_operation_and_a_few_in_each_mode(cases):
    chosen = list({trial.case.subject: trial for trial in trials(cases, ["sync"])}.values())
    for mode in MODES:
        chosen += random.Random(mode).sample(trials(cases, [mode]), 5)
    chosen += trials([case for case in cases if case.is_endless][:1])
    library = Library()
    assert_all_pass((trial, run_trial(trial, library)) for trial in chosen)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("device", [None, "shim-cpu"])
def test_every_case(cases, device):
    """What shim-cpu can run alone gets the same plan by default, so those two share the cases."""
    cases = [c for c in cases if bool(c.operation_codes & REFERENCE_ONLY) == (device is None)]
    assert_all_pass(in_workers(trials(cases), device))


@pytest.mark.slow
@pytest.mark.parametrize(
    "third", [0, *(pytest.param(n, marks=pytest.mark.longest) for n in (1, 2))]
)
def test_every_case_on_the_reference(cases, third):
    assert_all_pass(in_workers(trials(cases)[third::3], "nnapi-reference"))


@pytest.mark.slow
@pytest.mark.parametrize("mode", [mode for mode in MODES if mode not in DEFAULT_MODES])
def test_a_sample_in_another_mode(cases, mode):
    count = 400 // MODES[mode].threads
    assert_all_pass(in_workers(random.Random(0).sample(trials(cases, [mode]), count)))

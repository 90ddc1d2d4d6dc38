"""Our library against the built-in suite, through the C API."""

import pytest

from nnapi_shim.client import FeatureLevelCode, Library
from nnapi_shim.conformance import suite
from nnapi_shim.conformance.modes import MODES, trials
from nnapi_shim.conformance.runner import Verdict, run_trial
from tests.support.conformance import REFERENCE_ONLY, assert_all_pass, in_workers

DEVICES = ["shim-cpu", "nnapi-reference"]


def is_for(device, case):
    return device != "shim-cpu" or not case.operation_codes & REFERENCE_ONLY


@pytest.mark.parametrize("device", DEVICES)
def test_a_sample(device):
    cases = [case for case in suite.cases(text=".02") if is_for(device, case)]
    chosen, library = trials([*cases, *suite.rules(".short")]), Library()
    assert len(chosen) > 300
    assert_all_pass((trial, run_trial(trial, library, device)) for trial in chosen)


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_rules_ask_nothing_that_is_newer_than_the_library(monkeypatch, number):
    library, level = Library(), FeatureLevelCode[f"LEVEL_{number}"]
    later = {name for n, calls in suite.api.calls.CALLS.items() if n > number for name in calls}
    find = library._function

    def find_if_old(name):
        if name in later:
            raise NotImplementedError(name)
        return find(name)

    monkeypatch.setattr(library, "feature_level", level)
    monkeypatch.setattr(library, "_function", find_if_old)
    rules = [*suite.rules("api.Model"), *suite.rules("api.Execution"), *suite.rules("api.CONV")]
    for trial in trials(rules):
        is_due = trial.case.feature_level <= level
        verdict = run_trial(trial, library).verdict
        assert verdict is (Verdict.PASSED if is_due else Verdict.UNSUPPORTED), trial.case.name


@pytest.fixture(scope="module")
def cases():
    return list(suite.cases())


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_the_whole_suite(cases, device):
    chosen = [*(case for case in cases if is_for(device, case)), *suite.rules()]
    assert_all_pass(in_workers(trials(chosen), device))


@pytest.mark.slow
def test_a_sample_in_every_mode(cases):
    assert_all_pass(in_workers(trials(cases[::47], MODES), None))

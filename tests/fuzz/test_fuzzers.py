"""A few cases of each fuzzer. `make fuzz` runs many more."""

import os
import signal

import pytest

from tests.fuzz import campaign
from tests.fuzz.campaign import run_campaign

CASES = {"calls": 30, "extremes": 100, "indices": 25, "files": 30}


@pytest.mark.parametrize("fuzzer", campaign.FUZZERS)
@pytest.mark.parametrize(("seed", "times"), [(0, 1), pytest.param(1, 6, marks=pytest.mark.slow)])
def test_each_case_ends_in_a_right_answer_or_an_error(fuzzer, seed, times, monkeypatch):
    monkeypatch.setenv("NNAPI_SHIM_LOG", "off")
    tally = run_campaign(fuzzer, seed, range(CASES[fuzzer] * times))
    assert not tally.failures, "\n".join(tally.failures)
    assert tally.answered > CASES[fuzzer] * times / 10


def run_case(rng):
    """This module is a fuzzer too, whose cases spin or are killed."""
    if rng.random() < 0.5:
        os.kill(os.getpid(), signal.SIGKILL)
    signal.setitimer(signal.ITIMER_PROF, min(signal.getitimer(signal.ITIMER_PROF)[0], 0.05))
    while True:
        pass


def test_a_crash_and_a_hang_are_reported_with_their_seed():
    crash, hang = sorted(run_campaign("test_fuzzers", 7, [0, 1]).failures)
    assert "Killed" in crash
    assert "Profiling timer expired" in hang
    assert "make fuzz FUZZERS=test_fuzzers SEED=7 CASE=" in crash

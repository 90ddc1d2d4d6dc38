import os
import signal

import pytest

from tests.fuzz.campaign import run_campaign


def run_case(_rng):
    """This module is a fuzzer whose cases are killed, or spin on a shortened timer."""
    if os.environ["FAULT"] == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    signal.setitimer(signal.ITIMER_PROF, min(signal.getitimer(signal.ITIMER_PROF)[0], 0.05))
    while True:
        pass


@pytest.mark.parametrize(("fault", "cause"), [("crash", "Killed"), ("hang", "timer expired")])
def test_a_fault_is_reported_with_its_seed(monkeypatch, fault, cause):
    monkeypatch.setenv("FAULT", fault)
    [failure] = run_campaign("test_campaign", 7, [3]).failures
    assert cause in failure
    assert "make fuzz FUZZERS=test_campaign SEED=7 CASE=3" in failure

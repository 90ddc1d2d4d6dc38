"""A few cases of each fuzzer. `make fuzz` runs many more."""

import pytest

from tests.fuzz import campaign
from tests.fuzz.campaign import run_campaign

CASES = {"calls": 30, "extremes": 100, "indices": 25, "extents": 12, "files": 30, "compiled": 3}
CASES |= {"hosts": 3, "training": 2}


@pytest.mark.parametrize("fuzzer", campaign.FUZZERS)
@pytest.mark.parametrize(("seed", "times"), [(0, 1), pytest.param(1, 6, marks=pytest.mark.slow)])
def test_each_case_ends_in_a_right_answer_or_an_error(fuzzer, seed, times, monkeypatch):
    monkeypatch.setenv("NNAPI_SHIM_LOG", "off")
    tally = run_campaign(fuzzer, seed, range(CASES[fuzzer] * times))
    assert not tally.failures, "\n".join(tally.failures)
    assert tally.answered > CASES[fuzzer] * times / 10

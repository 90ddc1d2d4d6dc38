"""Short forms of the long runs."""

import sys

import numpy as np
import pytest

from tests.support.hosts import output_of
from tests.support.shared import ROOT


def run(module, *arguments):
    return output_of(sys.executable, "-m", module, *arguments, PYTHONPATH=ROOT).splitlines()


def test_cycles_with_failures_keep_nothing():
    lines = run("benchmarks.endurance.leaks", "--cycles", "100")
    for table in (lines[1:6], lines[7:]):
        *_, python_blocks, descriptors, mappings, threads = np.ptp(np.loadtxt(table), axis=0)
        assert python_blocks < 500  # A model that stayed would be hundreds, in each cycle.
        assert (descriptors, threads) == (0, 0)
        assert mappings < 10


@pytest.mark.slow
def test_threads_beside_forks_and_busy_processes_give_one_threads_bytes():
    counts = dict(line.split(": ") for line in run("benchmarks.endurance.stress", "--seconds", "3"))
    assert counts.pop("wrong") == "0"
    assert counts.keys() >= {"forks", "shared", "separate", "delegated"}

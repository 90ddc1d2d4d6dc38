"""Short forms of the long runs."""

import sys

import numpy as np
import pytest

from tests.support.hosts import output_of
from tests.support.shared import ROOT


def run(module, *arguments, **environment):
    command = [sys.executable, "-m", module, *arguments]
    return output_of(*command, PYTHONPATH=ROOT, **environment).splitlines()


def test_cycles_with_failures_keep_nothing():
    # glibc counts the freed blocks in a thread's cache as in use, and that cache fills slowly.
    no_cache = "glibc.malloc.tcache_count=0"
    lines = run("benchmarks.endurance.leaks", "--cycles", "100", GLIBC_TUNABLES=no_cache)
    for table in (lines[1:6], lines[7:]):
        figures = np.loadtxt(table)
        *_, python_blocks, descriptors, mappings, threads = np.ptp(figures, axis=0)
        # A leak shows between every two reports. A table that doubles does so once.
        cycles, heap_bytes = figures[:, 0], figures[:, 2]
        assert np.min(np.diff(heap_bytes) / np.diff(cycles)) < 24  # malloc's least block is 32.
        assert np.ptp(heap_bytes) < 64 << 10
        assert python_blocks < 500  # A model that stayed would be hundreds, in each cycle.
        assert (descriptors, threads) == (0, 0)
        assert mappings < 10


@pytest.mark.slow
def test_threads_beside_forks_and_busy_processes_give_one_threads_bytes():
    counts = dict(line.split(": ") for line in run("benchmarks.endurance.stress", "--seconds", "3"))
    assert counts.pop("wrong") == "0"
    assert counts.keys() >= {"forks", "shared", "separate", "delegated"}

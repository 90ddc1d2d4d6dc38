"""Short forms of the long runs."""

import re
import sys

import numpy as np
import pytest

from tests.support.hosts import run as run_program
from tests.support.shared import ROOT

# LiteRT writes a level and its message apart, so another process's line can come between them.
_LITERT_LINE = re.compile(r"INFO:|WARNING:|ERROR:|\[\w+\.cc:\d+\] |Created TensorFlow Lite ")


def run(module, *arguments, **environment):
    command = [sys.executable, "-m", module, *arguments]
    result = run_program(*command, PYTHONPATH=ROOT, **environment)
    # LiteRT's environments log what they load.
    ours = [line for line in result.stderr.splitlines() if not _LITERT_LINE.match(line)]
    assert (result.returncode, [line for line in ours if line.strip()]) == (0, []), result
    return result.stdout.splitlines()


@pytest.mark.parametrize(
    ("ways", "count"),
    [
        ("c_api delegate", "100"),
        pytest.param("session compiled_model trainer", "40", marks=pytest.mark.slow),
    ],
)
def test_cycles_with_failures_keep_nothing(ways, count):
    # glibc counts the freed blocks in a thread's cache as in use, and that cache fills slowly.
    no_cache = "glibc.malloc.tcache_count=0"
    words = "--cycles", count, *ways.split()
    lines = run("benchmarks.endurance.leaks", *words, GLIBC_TUNABLES=no_cache)
    assert [line.split()[0] for line in lines[::6]] == ways.split()
    for start in range(1, len(lines), 6):
        figures = np.loadtxt(lines[start : start + 5])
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
    assert counts.keys() >= {"forks", "shared", "separate", "delegated", "session", "trained"}

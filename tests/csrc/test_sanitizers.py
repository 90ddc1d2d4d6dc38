"""What only `make sanitize` runs: a sample of CTS, and proof that a fault is reported."""

import os
import random
import subprocess
import sys

import pytest

from nnapi_shim.client import Library
from nnapi_shim.conformance.cases import SUFFIX, read_cases
from nnapi_shim.conformance.modes import MODES, trials
from nnapi_shim.conformance.runner import run_trial
from tests.support.conformance import assert_all_pass
from tests.support.shared import shared

pytestmark = pytest.mark.skipif("SANITIZER" not in os.environ, reason="needs `make sanitize`")

OVERRUN = """
from nnapi_shim import _native
from nnapi_shim.plan.steps import params

copy = _native.find_kernel("copy_rows", 0)
copy(params("nk_copy_rows_params"), [bytearray(1000), bytearray(2000)], (0, 1, 0, 1100))
"""
RACE = """
import numpy as np
from nnapi_shim.client import Compilation, Execution
from tests.support.models import doubler

x, y = np.ones((2, 1 << 20), np.float32)
executions = [Execution(Compilation(doubler(x.size), threads=1), reusable=True) for _ in range(2)]
for execution in executions:
    execution.set_input(0, x)
    execution.set_output(0, y)
for _ in range(50):
    for event in [execution.start() for execution in executions]:
        event.wait()
"""
FAULTS = {"address": (OVERRUN, "heap-buffer-overflow"), "thread": (RACE, "data race")}


def test_a_fault_ends_the_process_with_a_report():
    code, report = FAULTS[os.environ["SANITIZER"]]
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode != 0
    assert report in result.stderr
    assert "kernels_c/" in result.stderr


def test_a_sample_of_cts_in_any_mode():
    """Reading every file would take longer than running the sample."""
    rng, library = random.Random(0), Library()
    files = rng.sample(sorted(shared("cts/cases").rglob(f"*{SUFFIX}")), 50)
    modes = [name for name, mode in MODES.items() if mode.threads == 1]
    chosen = [rng.choice(trials(read_cases(file), modes)) for file in files]
    assert_all_pass((trial, run_trial(trial, library)) for trial in chosen)

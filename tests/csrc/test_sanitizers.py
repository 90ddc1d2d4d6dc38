"""`make sanitize` does report a fault in our C code."""

import os
import subprocess
import sys

import pytest

OVERRUN = """
from nnapi_shim import _native
from nnapi_shim.devices.steps import params

copy = _native.find_kernel("copy_rows", 0)
copy(params("nk_copy_rows_params"), [bytearray(1000), bytearray(2000)], (0, 1, 0, 1100))
"""
RACE = """
import numpy as np
from nnapi_shim.client import Compilation, Execution
from tests.support.small_models import doubler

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


@pytest.mark.skipif("SANITIZER" not in os.environ, reason="needs `make sanitize`")
def test_a_fault_ends_the_process_with_a_report():
    code, report = FAULTS[os.environ["SANITIZER"]]
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode != 0
    assert report in result.stderr
    assert "kernels_c/" in result.stderr

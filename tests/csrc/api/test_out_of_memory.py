"""Wherever memory runs out, the result is OUT_OF_MEMORY, and the library goes on working."""

import ctypes
import itertools
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from nnapi_shim.client import Compilation, Execution, Library, Memory, Model, NnapiError, ResultCode
from tests.support.memory import capped, in_a_process
from tests.support.models import adder, dense


def report(program):
    """Prints the function that ran out of memory, if one did."""
    try:
        program()
    except NnapiError as error:
        assert error.code == ResultCode.OUT_OF_MEMORY, error
        print(error.function.removeprefix("ANeuralNetworks"))
        return False
    return True


def raise_the_cap(device, step):
    """Through the first call of a process, and then through a model's life and its imports."""
    weights, x = np.ones((1024, 1024), np.float32), np.ones((1, 1024), np.float32)
    y = np.zeros_like(x)

    def program():
        execution = Execution(Compilation(dense(weights), [device], threads=2))
        execution.set_input(0, x)
        execution.set_output(0, y)
        execution.start().wait()

    Library()
    for stage in (Model, program):
        for room in itertools.count(2**20, step):
            # The cap also falls on this caller's own Python, outside the library.
            with suppress(MemoryError), capped(room):
                if report(stage):
                    break
    assert (y == 1024).all()


@pytest.mark.parametrize(("device", "step"), [("shim-cpu", 2**18), ("nnapi-reference", 2**21)])
def test_under_a_cap_that_rises(device, step):
    assert in_a_process(raise_the_cap, device, step) >= {"Model_create", "Execution_startCompute"}


def fail_each_allocation(folder):
    countdown = ctypes.c_long.in_dll(ctypes.CDLL(None), "countdown")
    x, odd = np.float32([1, 2]), memoryview(bytearray(9))[1:]

    def program():
        compilation = Compilation(adder((0,)), cache=(folder, bytes(32)), threads=2)
        execution, shared = Execution(compilation), Memory.shared(8)
        shared.buffer[:] = x.tobytes()
        execution.set_input(0, x)
        execution.set_input(1, shared, (2,))
        execution.set_output(0, odd, (2,))
        execution.start(after=[]).wait()
        assert np.frombuffer(bytes(odd), np.float32).tolist() == [2, 4]
        Memory.for_roles(inputs=[(Compilation(adder()), 0)])

    for number in itertools.count(1):
        countdown.value = number
        report(program)
        if countdown.value > 0:
            break
        assert report(program)


def test_each_allocation_in_c_may_fail(tmp_path):
    source, library = Path(__file__).with_name("failing_allocator.c"), tmp_path / "failing.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    assert in_a_process(fail_each_allocation, str(tmp_path), LD_PRELOAD=str(library)) >= {
        "Model_create",
        "Compilation_create",
        "Compilation_finish",
        "Execution_create",
        "Execution_startComputeWithDependencies",
        "Event_wait",
        "Memory_createFromFd",
        "Memory_createFromDesc",
    }

"""A host exits while another thread is in a library that the exit tears down."""

import sys
import textwrap

import pytest

from tests.support.hosts import build_host, output_of, run
from tests.support.shared import ROOT

PRELUDE = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
import atexit, os, threading, time
import numpy as np
from nnapi_shim.client import *
from tests.support.models import floats

def on_reference(code, shapes, parameters, results):
    model = Model()
    inputs = [model.add_operand(floats(*shape)) for shape in shapes]
    outputs = [floats(*shape) for shape in results]
    model.finish(inputs, model.add_operation(code, inputs + parameters, outputs))
    return Compilation(model, ["nnapi-reference"])
"""

# Each defines `work`.
PRODUCT = """
x = np.random.default_rng(0).integers(-9, 9, (300, 300)).astype("f")
square, expected = [x.shape], x @ x.T
product = on_reference(OperationCode.BATCH_MATMUL, 2 * square, [False, True], square)

def work():
    assert (product.run(x, x)[0] == expected).all()
"""
KEYPOINT = """
heat, box = np.float32([0, 1, 0, 1, 4, 3, 0, 2, 1]).reshape(1, 3, 3, 1), np.float32([[0, 0, 3, 3]])
shapes = [heat.shape, box.shape]
keypoint = on_reference(OperationCode.HEATMAP_MAX_KEYPOINT, shapes, [False], [(1, 1), (1, 1, 2)])
expected = keypoint.run(heat, box)

def work():
    assert all(map(np.array_equal, keypoint.run(heat, box), expected))
"""
KERNEL = """
from nnapi_shim.devices.cuda.nvrtc import GpuError, compile_kernel
from tests.support.cuda import copying

def work():
    try:
        assert compile_kernel(copying(1), 75).startswith(b"\\x7fELF")
    except GpuError as error:
        assert "exiting" in str(error)
"""
# OpenSSL looks its own name for a digest up on every use, as it does all while hashlib is imported.
DIGEST = """
import hashlib

def work():
    name = "SHA2-256" if sys.modules["_hashlib"] else "sha256"
    assert hashlib.new(name, b"abc").hexdigest().startswith("ba7816bf")
"""
WORK = {"product": PRODUCT, "keypoint": KEYPOINT, "kernel": KERNEL, "digest": DIGEST}


@pytest.mark.parametrize("work", WORK)
def test_a_c_host_that_exits_slowly(work, tmp_path):
    script = PRELUDE + WORK[work] + "while True: work(), os.write(0, b'.')"
    result = run(build_host("slow_exit", tmp_path), script)
    assert (result.returncode, result.stdout, result.stderr) == (7, "flushed", "")


def test_a_c_host_that_exits_while_nvrtc_is_being_loaded(tmp_path):
    """The exit begins once NVRTC has some static objects, which it is about to use."""
    script = """
        from cuda.bindings import nvrtc
        create = nvrtc.nvrtcCreateProgram

        def create_after_the_exit_has_begun(*arguments):
            nvrtc.nvrtcCreateProgram = create
            nvrtc.nvrtcCompileProgram(create(*arguments)[1], 0, [])
            os.write(0, b".")
            time.sleep(0.2)
            return create(*arguments)

        nvrtc.nvrtcCreateProgram = create_after_the_exit_has_begun
        while True: work(), os.write(0, b".")
    """
    result = run(build_host("slow_exit", tmp_path), PRELUDE + KERNEL + textwrap.dedent(script))
    assert (result.returncode, result.stdout, result.stderr) == (7, "flushed", "")


def test_a_python_host_waits_for_a_product_and_begins_no_other_but_its_own():
    before = """
        def at_last():
            events.append("exit")
            thread.join()
            work()
            print(*events)

        atexit.register(at_last)  # Before the library's hook, so it runs after.
    """
    after = """
        events, has_begun, matmul = [], threading.Event(), np.matmul

        def slow_matmul(*operands, **options):
            has_begun.set()
            time.sleep(0.3)
            matmul(*operands, **options)
            events.append(threading.current_thread().name)

        def work_past_the_exit():
            while "exit" not in events:
                work()
            work()

        np.matmul = slow_matmul
        thread = threading.Thread(target=work_past_the_exit, name="daemon", daemon=True)
        thread.start()
        has_begun.wait()
    """
    script = PRELUDE + textwrap.dedent(before) + PRODUCT + textwrap.dedent(after)
    *earlier, middle, last = output_of(sys.executable, "-c", script).split()
    assert (set(earlier), middle, last) == ({"daemon"}, "exit", "MainThread")

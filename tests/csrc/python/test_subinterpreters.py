"""Calls from a subinterpreter are refused, and do not disturb those of the main interpreter."""

import sys

import pytest

import nnapi_shim
from tests.support.hosts import output_of, run

CREATE = f"""
import ctypes, os
def create(kind):
    library = getattr(ctypes, kind)({str(nnapi_shim.library_path())!r})
    return library.ANeuralNetworksModel_create(ctypes.byref(ctypes.c_void_p()))
"""
PRELUDE = f"""{CREATE}
import importlib, sys, threading
is_recent = sys.version_info >= (3, 13)
module = importlib.import_module("_interpreters" if is_recent else "_xxsubinterpreters")
other = module.create("legacy") if is_recent else module.create(isolated=False)
def in_other(text):
    assert module.run_string(other, {CREATE!r} + text) is None
"""
REFUSAL = (
    "nnapi-shim: ANeuralNetworksModel_create: "
    "called from a subinterpreter; only Python's main interpreter may call\n"
)


def test_a_call_with_the_gil_is_refused_before_and_after_one_from_the_main_interpreter():
    script = """
call = "print(create('PyDLL'), flush=True)"
in_other(call)
exec(call)
in_other(call)
thread = threading.Thread(target=in_other, args=[call])  # Not the one that made the interpreter.
thread.start()
thread.join()
exec(call)
os._exit(0)
"""
    result = run(sys.executable, "-c", PRELUDE + script)
    assert (result.stdout.split(), result.stderr) == (["5", "0", "5", "5", "0"], 3 * REFUSAL)


@pytest.mark.parametrize("kind", ["CDLL", "PyDLL"])
def test_the_main_interpreter_may_call_while_another_thread_runs_a_subinterpreter(kind):
    script = f"""
assert create("{kind}") == 0
reader, writer = os.pipe()
busy = f"os.write({{writer}}, b'.')\\nwhile True: sum(range(9999)), os.sched_yield(), os.stat('/')"
threading.Thread(target=in_other, args=[busy]).start()
os.read(reader, 1)
print({{create("{kind}") for _ in range(50)}}, flush=True)
os._exit(0)
"""
    assert output_of(sys.executable, "-c", PRELUDE + script) == "{0}\n"

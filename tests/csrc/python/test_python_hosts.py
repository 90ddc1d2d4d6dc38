"""The library in a Python host. A scenario that might hang or exit runs in a process of its own."""

import ctypes
import os
import sys
import textwrap
import threading

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim import runtime
from nnapi_shim.client import (
    Compilation,
    Event,
    Execution,
    NnapiError,
    ResultCode,
)
from tests.support.hosts import output_of
from tests.support.models import doubler
from tests.support.shared import ROOT

PRELUDE = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
import ctypes, os, threading, warnings
import numpy as np
from nnapi_shim.client import *
from tests.support.models import doubler, floats

warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)

def works(size):
    return (Compilation(doubler(size)).run(np.ones(size, "f"))[0] == 2).all()
"""


def run_script(text):
    return output_of(sys.executable, "-c", PRELUDE + textwrap.dedent(text), NNAPI_SHIM_THREADS="2")


def bound(compilation, values):
    execution, result = Execution(compilation), np.zeros_like(values)
    execution.set_input(0, values)
    execution.set_output(0, result)
    return execution, result


def call_with_gil(name, *handles):
    function = getattr(ctypes.PyDLL(nnapi_shim.library_path()), f"ANeuralNetworks{name}")
    return function(*(ctypes.c_void_p(handle.address) for handle in handles))


@pytest.mark.parametrize("fork", ["os.fork", "ctypes.CDLL(None).fork"])
def test_a_child_forked_while_a_thread_imports_and_compiles_can_run(fork):
    script = f"""
        def keep_compiling():
            while not done.is_set():
                assert works(1 << 18)

        done = threading.Event()
        thread = threading.Thread(target=keep_compiling)
        thread.start()
        while "nnapi_shim.abi" not in sys.modules:
            pass
        for _ in range(8):
            if (child := {fork}()) == 0:
                os._exit(0 if works(1 << 18) else 1)
            print(os.waitpid(child, 0)[1], end="")
        done.set()
        thread.join()
    """
    assert run_script(script) == "00000000"


def test_a_thread_may_call_with_a_lock_that_the_hosts_own_fork_hook_waits_for():
    script = """
        lock, is_locked, is_forking = threading.Lock(), threading.Event(), threading.Event()
        # Hooks run last to first, so these come after the library's.
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release)
        os.register_at_fork(before=is_forking.set)
        assert works(4)

        def work():
            with lock:
                is_locked.set()
                is_forking.wait()
                print(works(5), flush=True)

        threading.Thread(target=work).start()
        is_locked.wait()
        if (child := os.fork()) == 0:
            os._exit(0 if works(6) else 1)
        print(os.waitpid(child, 0)[1])
    """
    assert run_script(script) == "True\n0\n"


def test_the_host_exits_quietly_with_objects_alive_and_an_execution_waiting():
    script = """
        class FreesLate:
            def __del__(self, free=Library()._function("Compilation_free")):
                free(self.handle)

        late = FreesLate()
        late.handle = (kept := Compilation(doubler(4)))._handle

        execution = Execution(Compilation(doubler(4), ["nnapi-reference"]))
        execution.set_input(0, np.ones(4, "f"))
        execution.set_output(0, np.ones(4, "f"))
        event = execution.start(after=[Event.from_fence(os.eventfd(0))])
    """
    assert run_script(script) == ""


def test_the_host_exits_quietly_though_executions_find_its_python_gone():
    script = """
        def start(after):
            execution = Execution(Compilation(doubler(4), ["nnapi-reference"]))
            execution.set_input(0, np.ones(4, "f"))
            execution.set_output(0, np.ones(4, "f"))
            return execution.start(after=[after])

        class StartsThemLate:
            def __init__(self):
                self.fence = os.eventfd(0)
                self.last = start(start(Event.from_fence(self.fence)))
                self.wait = Library()._function("Event_wait")

            def __del__(self, os_write=os.write, signal=os.eventfd_write):
                signal(self.fence, 1)
                os_write(1, b"%d" % self.wait(self.last._handle))

        late = StartsThemLate()
    """
    assert run_script(script) == str(ResultCode.OP_FAILED.value)


def test_the_host_exits_quietly_while_daemon_threads_compile_and_compute():
    script = """
        from benchmarks.endurance.stress import compiled, delegated

        def steered(threads):
            ones, indices = np.ones(1 << 20, "f"), OperandType(OperandCode.TENSOR_INT32, (1,))
            model = Model()
            x = model.add_operand(floats(ones.size))
            y = model.add_operand(indices)
            size = model.add_operation(OperationCode.ADD, [y, [ones.size], 0], indices)
            flat = model.add_operation(OperationCode.RESHAPE, [x, size], floats(0))
            model.finish([x, y], [model.add_operation(OperationCode.TANH, [flat], x.type)])
            compilation = Compilation(model, threads=threads)
            return lambda _: compilation.run(ones, [0])

        def keep_working(make):
            while True:
                runner = make(2)
                for _ in range(20):
                    runner(0)
                started.release()

        started = threading.Semaphore(0)
        for make in (compiled, delegated, steered, steered):
            threading.Thread(target=keep_working, args=[make], daemon=True).start()
        for _ in range(8):
            started.acquire()
    """
    assert run_script(script) == ""


def test_a_thread_with_a_small_stack_makes_the_first_calls():
    script = """
        from benchmarks.endurance.stress import INPUTS, NETWORK, compiled, delegated

        def work():
            [expected] = Compilation(NETWORK.model(), ["nnapi-reference"]).run(*INPUTS[0])
            for make in (compiled, delegated):
                print(np.allclose(np.frombuffer(make(2)(0), "f"), expected.ravel(), atol=1e-2))

        # On Python 3.14, LiteRT fails in 64 KB with no delegate at all.
        size = (96 if sys.version_info >= (3, 14) else 64) << 10
        threading.stack_size(max(size, os.sysconf("SC_THREAD_STACK_MIN")))
        threading.Thread(target=work).start()
    """
    assert run_script(script) == "True\nTrue\n"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="earlier Pythons do not guard the C stack")
def test_pythons_stack_guard_is_back_after_a_call_however_much_stack_was_left():
    script = """
        import json

        def overflow():
            assert works(4)
            try:
                json.loads("[" * 200_000)
            except RecursionError:
                print(end=".")

        for kilobytes in (256, *range(512, 544, 4), 1024):
            threading.stack_size(kilobytes << 10)
            thread = threading.Thread(target=overflow)
            thread.start()
            thread.join()
    """
    assert run_script(script) == 10 * "."


def test_ctrl_c_during_a_call_reaches_the_host():
    script = """
        import signal
        from nnapi_shim import runtime

        signal.signal(signal.SIGINT, signal.default_int_handler)
        original = runtime.Compilation
        runtime.Compilation = lambda *_: signal.raise_signal(signal.SIGINT)
        os.environ["NNAPI_SHIM_LOG"] = "off"
        try:
            Compilation(doubler(4))
        except KeyboardInterrupt:
            runtime.Compilation = original
            print(works(4))
    """
    assert run_script(script) == "True\n"


def test_ctrl_c_ends_every_wait_for_a_fence_and_other_signals_do_not():
    script = """
        import signal

        def interrupted(wait):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            try:
                wait()
            except KeyboardInterrupt:
                return True

        def start(after):
            execution, result = Execution(Compilation(doubler(1))), np.zeros(1, "f")
            execution.set_input(0, np.ones(1, "f"))
            execution.set_output(0, result)
            return execution.start(after=[after]), result

        os.environ["NNAPI_SHIM_LOG"] = "off"
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        fence = Event.from_fence(descriptor := os.eventfd(0))
        assert interrupted(fence.wait)  # Before any call has needed Python.
        first, computed = start(fence)
        assert interrupted(first.wait)

        free, cancelled = Library()._function("Event_free"), [start(fence), start(first)]
        for event, _ in cancelled:
            assert interrupted(lambda: (free(event._handle), os.getpid()))

        signal.signal(signal.SIGALRM, lambda *_: os.eventfd_write(descriptor, 1))
        assert not interrupted(first.wait)
        print(computed, *(result for _, result in cancelled), flush=True)
        os._exit(0)  # The client would free the cancelled events again.
    """
    assert run_script(script) == "[2.] [0.] [0.]\n"


def test_an_execution_may_collect_its_own_event_and_one_that_waits_for_it():
    script = """
        import gc
        from nnapi_shim import runtime

        def start(after):
            execution = Execution(compilation)
            execution.set_input(0, np.ones(1 << 20, "f"))
            execution.set_output(0, np.zeros(1 << 20, "f"))
            return execution.start(after=[after])

        def collect_and_run(*arguments, run=runtime.Compilation.run):
            gc.collect()
            results = run(*arguments)
            print(results[0].mean())
            finished.release()
            return results

        gc.disable()
        runtime.Compilation.run, finished = collect_and_run, threading.Semaphore(0)
        compilation, fence = Compilation(doubler(1 << 20), ["nnapi-reference"]), os.eventfd(0)
        cycle = [start(start(Event.from_fence(fence)))]
        cycle.append(cycle)
        del cycle
        os.eventfd_write(fence, 1)
        assert finished.acquire() and finished.acquire()
    """
    assert run_script(script) == "2.0\n2.0\n"


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
def test_a_caller_may_compute_while_it_holds_the_gil(device):
    execution, result = bound(Compilation(doubler(3), [device]), np.float32([1, 2, 3]))
    assert call_with_gil("Execution_compute", execution) == 0
    assert result.tolist() == [2, 4, 6]


def test_a_caller_that_holds_the_gil_may_wait_for_work_that_needs_it():
    execution, result = bound(Compilation(doubler(3), ["nnapi-reference"]), np.float32([1, 2, 3]))
    fence = os.eventfd(0)
    event = execution.start(after=[Event.from_fence(fence)])
    opener = threading.Timer(0.05, os.eventfd_write, (fence, 1))
    opener.start()
    assert call_with_gil("Event_wait", event) == 0
    opener.join()
    os.close(fence)
    assert result.tolist() == [2, 4, 6]


def test_numpy_neither_warns_nor_raises_whatever_the_host_has_set(recwarn):
    with np.errstate(all="raise"):
        (result,) = Compilation(doubler(1), ["nnapi-reference"]).run(np.float32([3e38]))
        assert np.geterr()["over"] == "raise"
    assert result.tolist() == [np.inf]
    assert not recwarn


@pytest.mark.parametrize(
    ("error", "code", "cause"),
    [
        (MemoryError(), ResultCode.OUT_OF_MEMORY, "out of memory"),
        (KeyError("a\nb"), ResultCode.OP_FAILED, r"internal error: KeyError('a\nb')"),
    ],
)
def test_an_exception_becomes_a_code_and_one_line(monkeypatch, capfd, error, code, cause):
    def fail(*_):
        raise error

    monkeypatch.setattr(runtime, "Compilation", fail)
    with pytest.raises(NnapiError) as refusal:
        Compilation(doubler(4))
    assert (refusal.value.code, refusal.value.reason) == (code, cause)
    assert capfd.readouterr().err == f"nnapi-shim: ANeuralNetworksCompilation_finish: {cause}\n"


def test_a_collection_may_free_a_model_while_the_host_sets_a_context_variable():
    scenario = """
        import gc
        import numpy as np
        from nnapi_shim.client import Model

        with np.errstate(over="raise"):
            for turn in range(200):
                gc.disable()
                gc.collect(0)
                cycle = [Model()]
                cycle.append(cycle)
                del cycle
                gc.set_threshold(gc.get_count()[0] + turn % 20)  # Each allocation gets its turn.
                gc.enable()
                with np.errstate(under="raise"), np.errstate(divide="raise"):
                    pass
            print(np.geterr()["over"], np.geterr()["under"])
    """
    command = sys.executable, "-c", textwrap.dedent(scenario)
    assert output_of(*command, PYTHONMALLOC="debug") == "raise ignore\n"


@pytest.mark.parametrize("error", ["SystemExit", "TimeoutError"])
@pytest.mark.parametrize("handler", ["number, frame", "*_"])
def test_what_a_signal_handler_raises_during_a_call_reaches_the_host(error, handler):
    script = f"""
        import signal
        from unittest.mock import patch
        from benchmarks.endurance.stress import compiled, delegated

        def handler({handler}):
            raise {error}("mine")

        signal.signal(signal.SIGTERM, handler)
        os.environ["NNAPI_SHIM_LOG"] = "off"
        for make, place in [
            (compiled, "runtime.Compilation"),
            (delegated, "runtime.Compilation"),
            (delegated, "tflite.mapping.translation.emit_node"),
            (delegated, "tflite.plugin.host.read_params"),
        ]:
            with patch("nnapi_shim." + place, lambda *_: signal.raise_signal(signal.SIGTERM)):
                try:
                    make(1)
                except {error} as error:
                    print(error)
        print(len(delegated(1)(0)) == len(compiled(1)(0)))
    """
    assert run_script(script) == 4 * "mine\n" + "True\n"

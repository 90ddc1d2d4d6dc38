"""The private calls and attributes that the delegate relies on."""

import threading

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim import runtime
from nnapi_shim._ffi import ffi
from nnapi_shim.client import Compilation, Execution, NnapiError, PreferenceCode, ResultCode
from tests.support.models import doubler, reshaper

library = ffi.dlopen(str(nnapi_shim.library_path()))
calls = ffi.cast("shim_client_calls*", library.nnapi_shim_private())

EMPTY_INPUTS = "org.nnapi_shim.tflite", ffi.integer_const("SHIM_ATTRIBUTE_EMPTY_INPUTS")


def shapes(*all_sizes):
    return ffi.new("shim_shape[]", [(len(sizes), sizes) for sizes in all_sizes])


def output_shape(model, *inputs):
    output = ffi.new("shim_shape*")
    assert calls.output_shapes(model._handle, shapes(*inputs), output) == 0
    return None if output.rank < 0 else tuple(output.sizes[0 : output.rank])


def test_output_shapes_follow_input_shapes_unless_they_depend_on_values():
    assert output_shape(doubler(0, 0), (5, 7)) == (5, 7)
    assert output_shape(doubler(0, 0), (0, 7)) == (0, 7)
    assert output_shape(reshaper(), (12,), (2,)) is None


def test_after_planning_ahead_an_execution_needs_no_compiler(monkeypatch):
    compilation = Compilation(doubler(0, 2))
    assert calls.plan_ahead(compilation._handle, shapes((3, 5))) == ResultCode.OP_FAILED
    assert calls.plan_ahead(compilation._handle, shapes((3, 2))) == 0
    monkeypatch.delattr(runtime.Compilation, "plan_for")
    assert compilation.run(np.ones((3, 2)))[0].tolist() == 3 * [[2, 2]]


def test_refusals_are_muted_and_remembered_for_each_thread(capfd):
    assert not calls.mute_refusals(True)
    library.ANeuralNetworks_getDeviceCount(ffi.NULL)
    other = threading.Thread(target=library.ANeuralNetworksModel_finish, args=[ffi.NULL])
    other.start()
    other.join()
    assert calls.mute_refusals(False)
    assert ffi.string(calls.last_refusal()) == b"numDevices is NULL"
    assert capfd.readouterr().err == "nnapi-shim: ANeuralNetworksModel_finish: model is NULL\n"


def test_the_cause_of_an_asynchronous_failure_reaches_its_waiter(capfd):
    execution = Execution(Compilation(reshaper()))
    execution.set_input(0, np.zeros(12, np.float32))
    execution.set_input(1, np.int32([5, 5]))
    execution.set_output(0, bytearray(48))
    with pytest.raises(NnapiError, match="Event_wait returned OP_FAILED: RESHAPE") as refusal:
        execution.start().wait()
    line = f"nnapi-shim: ANeuralNetworksExecution_startCompute: {refusal.value.reason}\n"
    assert capfd.readouterr().err == line


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
def test_an_attribute_admits_empty_inputs(device):
    compilation = Compilation(doubler(0, 0), [device])
    with pytest.raises(NnapiError, match="BAD_DATA"):
        Execution(compilation).set_input(0, np.zeros((0, 3), np.float32))

    execution = Execution(compilation, attributes={EMPTY_INPUTS: b""})
    execution.set_input(0, np.zeros((0, 3), np.float32))
    execution.set_output(0, bytearray(1))
    execution.compute()
    assert execution.output_shape(0) == (0, 3)


@pytest.mark.parametrize(
    ("options", "threads"),
    [
        ({}, 5),
        ({"threads": 3}, 3),
        ({"threads": 1000}, 256),
        ({"preference": PreferenceCode.LOW_POWER}, 1),
        ({"preference": PreferenceCode.LOW_POWER, "threads": 3}, 3),
    ],
)
def test_the_thread_count_of_a_compilation(monkeypatch, options, threads):
    chosen, compile = [], runtime.Compilation
    monkeypatch.setenv("NNAPI_SHIM_THREADS", "5")
    monkeypatch.setattr(runtime, "Compilation", lambda *a: chosen.append(a[2]) or compile(*a))
    Compilation(doubler(1), **options)
    assert [given.threads for given in chosen] == [threads]

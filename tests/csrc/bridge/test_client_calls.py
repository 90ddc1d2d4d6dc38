"""The private calls and attributes that the delegate relies on."""

import threading

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim import runtime
from nnapi_shim._ffi import ffi
from nnapi_shim.client import (
    Compilation,
    Execution,
    Model,
    NnapiError,
    OperandCode,
    OperandType,
    OperationCode,
    PreferenceCode,
    ResultCode,
)
from nnapi_shim.tflite.library.private import infer_shapes, is_standard
from nnapi_shim.tflite.model.refusals import Unsupported
from tests.support.models import doubler, reshaper

library = ffi.dlopen(str(nnapi_shim.library_path()))
calls = ffi.cast("shim_client_calls*", library.nnapi_shim_private())

EMPTY_INPUTS = "org.nnapi_shim.tflite", ffi.integer_const("SHIM_ATTRIBUTE_EMPTY_INPUTS")


def shapes(*all_sizes):
    return ffi.new("shim_shape[]", [(len(sizes), sizes) for sizes in all_sizes])


def output_shape(model, *inputs):
    return infer_shapes(model, list(zip(model.inputs, inputs, strict=True)), model.outputs)[0]


def test_output_shapes_follow_input_shapes_unless_they_depend_on_values():
    assert output_shape(doubler(0, 0), (5, 7)) == (5, 7)
    assert output_shape(doubler(0, 0), (0, 7)) == (0, 7)
    assert output_shape(reshaper(), (12,), (2,)) is None


def test_an_open_model_tells_each_shape_and_fault_as_it_grows():
    model, floats = Model(), OperandType(OperandCode.TENSOR_FLOAT32)
    x = model.add_operand(floats)
    y = model.add_operation(OperationCode.TRANSPOSE, [x, [1, 0]], floats)
    assert infer_shapes(model, [(x, (2, 3))], [y]) == [(3, 2)]
    wrong = model.add_operation(OperationCode.ADD, [x, y, 0], floats)
    with pytest.raises(Unsupported, match=r"ADD \(operation 1\): .* does not broadcast"):
        infer_shapes(model, [], [wrong])
    z = model.add_operation(OperationCode.CONCATENATION, [y, y, 0], floats)
    assert infer_shapes(model, [], [wrong, z]) == [None, (6, 2)]


@pytest.mark.parametrize(
    ("shape", "axes", "expected"),
    [((2, 3), [0], True), ((2,) * 5, [0], False), ((2, 3), [0, 1], False)],
)
def test_the_standard_form_has_ranks_from_1_to_4(shape, axes, expected):
    model, floats = Model(), OperandType(OperandCode.TENSOR_FLOAT32)
    x, y = model.add_operand(floats), model.add_operand(floats)
    infer_shapes(model, [(x, shape)], [])
    operands = [x, model.add_constant(axes), model.add_constant(0)]
    assert is_standard(model, OperationCode.MEAN, operands, [y]) is expected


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

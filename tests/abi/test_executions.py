"""Rules for binding buffers, computing, timing and waiting."""

import itertools
import os
import select
import tempfile

import numpy as np
import pytest

from nnapi_shim._ffi import ffi
from nnapi_shim.client import (
    Burst,
    Compilation,
    DurationCode,
    Event,
    Execution,
    Library,
    Memory,
    Model,
    NnapiError,
    OperationCode,
    ResultCode,
)
from tests.support.models import adder, counter, floats, ints

BAD_DATA, BAD_STATE = ResultCode.BAD_DATA, ResultCode.BAD_STATE
X = np.float32([1, 2])
DEVICES = ["shim-cpu", "nnapi-reference"]
COMPUTE = {
    "sync": lambda execution: execution.compute(),
    "burst": lambda execution: execution.compute(Burst(execution.compilation)),
    "async": lambda execution: execution.start().wait(),
    "fenced": lambda execution: execution.start(after=[]).wait(),
}


def bound(compilation, inputs, output, **options):
    execution = Execution(compilation, **options)
    for index, array in enumerate(inputs):
        execution.set_input(index, array)
    execution.set_output(0, output)
    return execution


@pytest.fixture
def fence():
    fd = os.eventfd(0)
    yield fd
    os.eventfd_write(fd, 1)
    os.close(fd)


@pytest.mark.parametrize("device", DEVICES)
def test_a_required_input_cannot_be_omitted(api, device):
    execution = api.execution(Compilation(adder(), [device]), [X], [X.copy()])
    api.ok("Execution_setInput", execution, 1, None, None, 0)
    code, lines = api.call("Execution_compute", execution)
    assert (code in (BAD_DATA, ResultCode.OP_FAILED), len(lines)) == (True, 1)


@pytest.mark.parametrize("device", DEVICES)
def test_padded_buffers_and_odd_addresses_work(device):
    def padded(values):
        buffer = bytearray(1) + np.float32(values).tobytes() + bytes(56)
        return memoryview(buffer)[1:]

    output = padded([0, 0])
    compilation = Compilation(adder(), [device])
    bound(compilation, [padded([1, 2]), padded([3, 4])], output, padding=True).compute()
    assert np.frombuffer(output[:8], np.float32).tolist() == [4, 6]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("how", COMPUTE)
def test_a_failed_computation_has_no_shapes_and_does_not_spoil_the_next(capfd, device, how):
    model = Model()
    table, index = model.add_operand(floats(2)), model.add_operand(ints(1))
    picked = model.add_operation(OperationCode.GATHER, [table, 0, index], floats(1))
    model.finish([table, index], [picked])
    position, output = np.int32([2]), np.zeros(1, np.float32)
    execution = bound(Compilation(model, [device]), [X, position], output, reusable=True)
    with pytest.raises(NnapiError, match=r"OP_FAILED.*GATHER"):
        COMPUTE[how](execution)
    assert len(capfd.readouterr().err.splitlines()) == 1
    with pytest.raises(NnapiError, match="BAD_STATE"):
        execution.output_shape(0)
    position[0] = 1
    COMPUTE[how](execution)
    assert output.tolist() == [2]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("how", COMPUTE)
def test_time_is_measured_only_on_request(device, how):
    compilation = Compilation(adder(), [device])
    plain, timed = (bound(compilation, [X, X], X.copy(), measure=m) for m in (False, True))
    COMPUTE[how](plain)
    COMPUTE[how](timed)
    with pytest.raises(NnapiError, match="BAD_STATE"):
        plain.duration()
    assert 0 <= timed.duration(DurationCode.DURATION_ON_HARDWARE) <= timed.duration()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("limit", ["timeout", "loop_timeout"])
def test_an_endless_loop_is_stopped(device, limit):
    compilation = Compilation(counter(), [device])
    inputs = [np.float32([0]), np.float32([np.inf])]
    with pytest.raises(NnapiError, match="MISSED_DEADLINE"):
        bound(compilation, inputs, np.float32([0]), **{limit: 0.01}).compute()
    assert compilation.run([0], [5])[0].tolist() == [5]


def test_the_loop_timeouts_are_those_of_android():
    assert (Library().default_loop_timeout, Library().maximum_loop_timeout) == (2, 15)


def test_a_fenced_execution_waits_for_its_fence_and_signals_its_own(fence):
    compilation = Compilation(adder())
    x, middle, y = (np.zeros(2, np.float32) for _ in range(3))
    first = bound(compilation, [x, x], middle, reusable=True)
    started = first.start(after=[Event.from_fence(fence)])
    done = bound(compilation, [middle, middle], y).start(after=[started])
    with os.fdopen(done.fence()) as signal:
        was_ready = select.select([signal], [], [], 0.02)[0]
        refusals = []
        for too_early in (first.compute, first.start, lambda: first.output_shape(0)):
            with pytest.raises(NnapiError) as refusal:
                too_early()
            refusals.append(refusal.value.code)
        x[:] = X
        os.eventfd_write(fence, 1)
        assert select.select([signal], [], [], 60)[0]
    assert not was_ready
    assert refusals == [BAD_STATE] * 3
    assert y.tolist() == [4, 8]


@pytest.mark.parametrize("through_descriptor", [False, True])
def test_a_failed_dependency_fails_what_waits_for_it(fence, through_descriptor):
    inputs = [np.float32([0]), np.float32([np.inf])]
    endless = bound(Compilation(counter()), inputs, np.float32([0]), loop_timeout=0.001)
    failing = endless.start(after=[Event.from_fence(fence)])
    output, signal = np.zeros(2, np.float32), failing.fence()
    dependency = Event.from_fence(signal) if through_descriptor else failing
    waiting = bound(Compilation(adder()), [X, X], output).start(after=[dependency])
    os.eventfd_write(fence, 1)
    with pytest.raises(NnapiError):
        waiting.wait()
    assert output.tolist() == [0, 0]
    os.eventfd_read(signal)  # Which does not hide the failure.
    with pytest.raises(NnapiError, match="OP_FAILED"):
        Event.from_fence(signal).wait()
    os.close(signal)


def test_a_dependency_that_has_failed_already_is_refused_at_once():
    inputs = [np.float32([0]), np.float32([np.inf])]
    failed = bound(Compilation(counter()), inputs, np.float32([0]), loop_timeout=0.001).start()
    with pytest.raises(NnapiError):
        failed.wait()
    reader, writer = os.pipe()
    os.close(writer)
    hung_up = Event.from_fence(reader)
    os.close(reader)

    output = np.zeros(2, np.float32)
    execution = bound(Compilation(adder()), [X, X], output)
    for dependency in (failed, hung_up):
        with pytest.raises(NnapiError, match="OP_FAILED"):
            execution.start(after=[dependency])
    execution.start().wait()
    assert output.tolist() == (X + X).tolist()


def test_a_fenced_execution_needs_output_shapes_and_one_device_for_a_timeout(api):
    name, event = "Execution_startComputeWithDependencies", ffi.new("ANeuralNetworksEvent**")
    open_ended = api.execution(Compilation(adder(output=(0,))), [X, X], [X.copy()])
    api.refuses(BAD_DATA, name, open_ended, None, 0, 0, event)
    anywhere = api.execution(Compilation(adder()), [X, X], [X.copy()])
    api.refuses(BAD_DATA, name, anywhere, None, 0, 10**9, event)


def test_an_event_of_start_compute_has_no_fence(api):
    event = bound(Compilation(adder()), [X, X], X.copy()).start()
    fd = ffi.new("int*")
    api.refuses(BAD_DATA, "Event_getSyncFenceFd", event, fd)
    assert fd[0] == -1


def test_objects_may_be_freed_in_any_order(api):
    shared = Memory.shared(256)
    np.frombuffer(shared.buffer, np.float32)[:] = 3
    for order in itertools.permutations(range(3)):
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(shared.buffer)
            memory = api.new("Memory", "Memory_createFromFd", 256, 1, file.fileno(), 0)
        model = api.model(floats(64), floats(64), floats(64))
        api.ok("Model_setOperandValueFromMemory", model, 1, memory, 0, 256)
        api.ok("Model_addOperation", model, OperationCode.POW, 2, [0, 1], 1, [2])
        api.ok("Model_identifyInputsAndOutputs", model, 1, [0], 1, [2])
        api.ok("Model_finish", model)
        compilation = api.new("Compilation", "Compilation_create", model)
        api.ok("Compilation_finish", compilation)
        output = np.zeros(64, np.float32)
        execution = api.execution(compilation, outputs=[output])
        api.ok("Execution_setInputFromMemory", execution, 0, None, memory, 0, 256)
        for index in order:
            api.free((memory, model, compilation)[index])
        event = api.new("Event", "Execution_startCompute", execution)
        api.free(execution)
        api.ok("Event_wait", event)
        np.testing.assert_allclose(output, 27, rtol=1e-6)

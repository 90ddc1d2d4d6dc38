"""`shim-cuda` as a client of the C API meets it."""

import ctypes
import gc
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nnapi_shim._enums import DeviceTypeCode, ResultCode
from nnapi_shim._ffi import ffi
from nnapi_shim.client import (
    Compilation,
    Execution,
    Memory,
    Model,
    NnapiError,
    OperandCode,
    OperandType,
    OperationCode,
)
from nnapi_shim.devices.cuda import cubins
from nnapi_shim.devices.cuda_device import CudaDevice
from nnapi_shim.tflite.library.private import private_calls
from nnapi_shim.toolkit import samples
from tests.support import cuda
from tests.support.models import floats, reshaper
from tests.support.profiling import profile_model
from tests.support.tflite import TensorSpec, write_model

SIZE = 1000
X = np.arange(SIZE, dtype=np.float32)
LASTING_OBJECTS = 1  # The stream that uploads weights.


def adding(addend, size=SIZE):
    model = Model()
    x = model.add_operand(floats(size))
    model.finish([x], [model.add_operation(OperationCode.ADD, [x, addend, 0], floats(size))])
    return model


def on_gpu(model, **options):
    return Compilation(model, ["shim-cuda"], **options)


def compute(compilation, source, target, **options):
    execution = Execution(compilation, **options)
    execution.set_input(0, source)
    execution.set_output(0, target)
    execution.compute()


def refusal(call):
    with pytest.raises(NnapiError) as raised:
        call()
    return raised.value.code, raised.value.reason


def test_the_driver_gives_the_limits_that_the_tests_assume():
    cuda.device()
    gpu = CudaDevice().gpu
    known = cuda.GPUS.get(gpu.capability, gpu)
    assert gpu == known._replace(multiprocessors=gpu.multiprocessors)
    assert gpu.resident_threads >= 1024 > gpu.resident_blocks > 0


@cuda.in_own_process
def test_cuda_starts_only_for_those_who_name_the_device(_):
    model = adding(X)
    gpu = model.library.device("shim-cuda")
    assert gpu.type == DeviceTypeCode.GPU
    for devices in (None, model.library.devices):
        assert Compilation(model, devices).run(X)[0].tolist() == (2 * X).tolist()
    if (child := os.fork()) == 0:  # It would be refused, had CUDA started.
        try:
            os._exit(on_gpu(model).run(X)[0].tolist() != (2 * X).tolist())
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.slow
@cuda.in_own_process
def test_a_forked_child_gets_an_error_and_the_parent_goes_on(_):
    compilation = on_gpu(adding(X))
    if (child := os.fork()) == 0:
        try:
            for call in (lambda c=compilation: c.run(X), lambda: on_gpu(adding(-X))):
                code, reason = refusal(call)
                assert code == ResultCode.OP_FAILED and "forked" in reason
            del compilation
            gc.collect()
            os._exit(Compilation(adding(X)).run(X)[0].tolist() != (2 * X).tolist())
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert compilation.run(X)[0].tolist() == (2 * X).tolist()


@pytest.mark.slow
@cuda.in_own_process
def test_concurrent_executions_and_tensors_of_several_waves(_):
    for size, runs in ((SIZE, 64), (1_200_001, 3)):
        compilation = on_gpu(adding(np.ones(1, np.float32), size), threads=3)
        inputs = [np.arange(size, dtype=np.float32) + i for i in range(runs)]
        with ThreadPoolExecutor(4) as pool:
            for x, [y] in zip(inputs, pool.map(compilation.run, inputs), strict=True):
                np.testing.assert_array_equal(y, x + 1)


@cuda.in_own_process
def test_a_fault_or_a_deadline_fails_one_execution(_):
    model = Model()
    indices = model.add_operand(OperandType(OperandCode.TENSOR_INT32, (2,)))
    gathered = model.add_operation(OperationCode.GATHER, [X, 0, indices], floats(2))
    model.finish([indices], [gathered])
    compilation = on_gpu(model)
    code, reason = refusal(lambda: compilation.run([1, SIZE]))
    assert code == ResultCode.OP_FAILED and "GATHER" in reason and "out of range" in reason
    ends = np.zeros(2, np.int32), np.empty(2, np.float32)
    code, _ = refusal(lambda: compute(compilation, *ends, timeout=1e-9))
    assert code == ResultCode.MISSED_DEADLINE_TRANSIENT
    assert compilation.run([7, 3])[0].tolist() == [7, 3]


@pytest.mark.slow
@cuda.in_own_process
def test_a_cached_plan_needs_no_compiler(_):
    with tempfile.TemporaryDirectory() as folder:
        on_gpu(adding(X), cache=(folder, bytes(32)))
        cubins.cubins = None
        assert on_gpu(adding(X), cache=(folder, bytes(32))).run(X)[0].tolist() == (2 * X).tolist()


@cuda.in_own_process
def test_device_memory_stays_on_the_gpu_until_the_host_reads_it(emulated):
    model = adding(X)
    gpu, cpu = on_gpu(model), Compilation(model, ["shim-cpu"])
    roles = [(gpu, 0), (cpu, 0)]
    a, b = (Memory.for_roles(inputs=roles, outputs=roles) for _ in range(2))
    host, y = Memory.shared(X.nbytes), np.empty_like(X)
    contents = np.frombuffer(host.buffer, np.float32)
    contents[:] = 1
    host.copy_to(a)
    compute(gpu, a, b)
    before = emulated and emulated.bytes_over_the_bus
    compute(gpu, b, a)
    compute(gpu, a, b)
    assert before == (emulated and emulated.bytes_over_the_bus)
    compute(cpu, b, a)
    compute(gpu, a, a)
    compute(gpu, a, b)
    compute(gpu, b, y)
    np.testing.assert_array_equal(y, 7 * X + 1)
    b.copy_to(host)
    np.testing.assert_array_equal(contents, 6 * X + 1)


@pytest.mark.slow
@cuda.in_own_process
def test_a_profile_has_the_transfers_and_each_node_in_order(_):
    compilation, seen = on_gpu(adding(X)), []

    @ffi.callback("shim_observer")
    def observer(sections, count):
        for each in sections[0:count]:
            seen.append(
                (
                    list(each.operations[0 : each.operation_count]),
                    each.work.bytes,
                    each.start_ns,
                    each.end_ns,
                )
            )

    private_calls().observe(ffi.cast("void*", compilation.address), observer)
    assert compilation.run(X)[0].tolist() == (2 * X).tolist()
    operations, sizes, starts, ends = zip(*seen, strict=True)
    assert operations == ([], [0], [])
    assert sizes == (X.nbytes, 3 * X.nbytes, X.nbytes)
    assert starts[1:] == ends[:-1] and starts[0] <= starts[1] < ends[1] <= ends[2]


@cuda.needs_emulator
@cuda.in_own_process
def test_plans_share_weights_and_give_everything_back(emulated):
    weights = np.arange(100_000, dtype=np.float32)
    first = on_gpu(adding(weights, weights.size))
    alone = emulated.memory_used
    second = on_gpu(adding(weights, weights.size))
    assert emulated.memory_used == 2 * alone - weights.nbytes
    del first
    gc.collect()
    np.testing.assert_array_equal(second.run(weights)[0], 2 * weights)
    del second
    gc.collect()
    assert (emulated.memory_used, emulated.objects) == (0, LASTING_OBJECTS)


@cuda.needs_emulator
@cuda.in_own_process
def test_running_out_of_memory_anywhere_is_an_error_that_leaks_nothing(emulated):
    on_gpu(adding(-X))
    gc.collect()
    model = adding(X)
    for limit in range(0, 5 * X.nbytes, X.nbytes):
        emulated.memory_limit = limit
        code, reason = refusal(lambda: on_gpu(model))
        assert code == ResultCode.OUT_OF_MEMORY and "shim-cuda: out of memory" in reason
        gc.collect()
        assert (emulated.memory_used, emulated.objects) == (0, LASTING_OBJECTS)
    emulated.memory_limit = 6 * X.nbytes
    assert on_gpu(model).run(X)[0].tolist() == (2 * X).tolist()


@cuda.needs_gpu
@cuda.in_own_process
def test_the_hosts_own_context_stays_current(_):
    driver, own, current = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuInit(0) == driver.cuCtxCreate_v2(ctypes.byref(own), 0, 0) == 0
    assert on_gpu(adding(X)).run(X)[0].tolist() == (2 * X).tolist()
    assert driver.cuCtxGetCurrent(ctypes.byref(current)) == 0
    assert current.value == own.value


@cuda.in_own_process
def test_the_hosts_capture_mode_is_kept(_):
    assert on_gpu(adding(X)).run(X)[0].tolist() == (2 * X).tolist()
    mode = ctypes.c_int()
    assert ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode(ctypes.byref(mode)) == 0
    assert mode.value == 0


@cuda.needs_gpu
@cuda.in_own_process
def test_the_host_may_capture_a_stream_meanwhile(_):
    driver = ctypes.CDLL("libcuda.so.1")
    context, stream, graph = (ctypes.c_void_p() for _ in range(3))
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
    threads_default, compilations = ctypes.c_void_p(2), []
    for factor, captured in enumerate((stream, threads_default), 1):
        assert driver.cuStreamBeginCapture_v2(captured, 0) == 0
        compilations.append(on_gpu(adding(factor * X)))
        assert compilations[-1].run(X)[0].tolist() == (factor * X + X).tolist()
        assert driver.cuStreamEndCapture(captured, ctypes.byref(graph)) == 0


@pytest.mark.slow
@cuda.in_own_process
def test_the_profile_of_a_model_holds_no_step_to_the_cpus_limits(_):
    net = samples.Network()
    y = net.convolve(net.graph.input(TensorSpec((1, 4, 4, 8))), None, 3, 1, "NONE")
    content = write_model(net.graph.returning(y))
    profile = profile_model(content, 1, seconds=0, accelerator_name="shim-cuda")
    times = profile.step_times()
    assert [bool(time.step.nodes) for time in times] == [False, True, False]
    assert all(time.step.is_on_gpu and time.limit is None for time in times)
    assert profile.seconds == sum(time.seconds for time in times) > 0


@pytest.mark.slow
@cuda.in_own_process
def test_it_claims_an_operation_whose_shape_is_an_input(_):
    compilation = on_gpu(reshaper())
    for shape in ((3, 4), (6, 2)):
        assert compilation.run(X[:12], shape)[0].tolist() == X[:12].reshape(shape).tolist()

"""Times our kernels and PyTorch's in the same way: repeated in a CUDA graph, between events."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from cuda.bindings import driver

from nnapi_shim.devices.cuda.target import Gpu
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.gpu_steps import Kernel, Launch

REPEATS, ROUNDS = 30, 5


def microseconds(run: Callable[[], object]) -> float:
    """The least time of one run, which must only launch on the current stream."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(ROUNDS + 1)]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        run()
        graph.capture_begin()
        for _ in range(REPEATS):
            run()
        graph.capture_end()
        for event in events:
            graph.replay()
            event.record()
    stream.synchronize()
    return 1e3 * min(map(torch.cuda.Event.elapsed_time, events, events[1:])) / REPEATS


def _checked(result: Any, value: Any = None) -> Any:
    if result != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(result.name)
    return value


class Launcher:
    """Launches kernels as `csrc/cuda` does. `given` has the memory of inputs and outputs."""

    def __init__(
        self,
        launches: Sequence[Launch],
        code: Mapping[Kernel, bytes],
        given: Mapping[Buffer, Any],
        gpu: Gpu,
    ) -> None:
        self._memory = dict(given)
        self._calls = [
            (each, _function(each, code[each.kernel], gpu), tuple(map(self._address, each.args)))
            for each in launches
        ]

    def __call__(self) -> None:
        for launch, function, addresses in self._calls:
            arguments = addresses, (ctypes.c_void_p,) * len(addresses)
            _checked(*driver.cuLaunchKernelEx(_configuration(launch), function, arguments, 0))

    def _address(self, ref: Ref | None) -> int:
        if ref is None:
            return 0
        if (buffer := ref.buffer) not in self._memory:
            self._memory[buffer] = torch.zeros(buffer.size, dtype=torch.uint8, device="cuda")
            if buffer.data is not None:
                self._memory[buffer].copy_(torch.tensor(buffer.data.stored_bytes))
        return self._memory[buffer].data_ptr() + ref.fixed_offset


def _function(launch: Launch, cubin: bytes, gpu: Gpu) -> Any:
    module = _checked(*driver.cuModuleLoadData(cubin))
    function = _checked(*driver.cuModuleGetFunction(module, launch.kernel.entry_point.encode()))
    names = driver.CUfunction_attribute
    wanted = {names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: launch.shared_bytes}
    room = min(gpu.resident_blocks, gpu.resident_threads // launch.threads)
    resident = min(-(-launch.blocks // gpu.multiprocessors), room)
    if resident * (launch.shared_bytes + gpu.reserved_shared_bytes) <= gpu.shared_bytes // 2:
        wanted[names.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = 50
    for name, value in wanted.items():
        _checked(*driver.cuFuncSetAttribute(function, name, value))
    return function


def _configuration(launch: Launch) -> Any:
    names = driver.CUlaunchAttributeID
    overlap, cluster = driver.CUlaunchAttribute(), driver.CUlaunchAttribute()
    overlap.id = names.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    overlap.value.programmaticStreamSerializationAllowed = 1
    cluster.id = names.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    size = cluster.value.clusterDim
    size.x, size.y, size.z = launch.cluster_blocks, 1, 1

    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.blocks, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.threads, 1, 1
    config.sharedMemBytes = launch.shared_bytes
    config.hStream = driver.CUstream(torch.cuda.current_stream().cuda_stream)
    config.attrs = attributes = [overlap, cluster] if launch.cluster_blocks > 1 else [overlap]
    config.numAttrs = len(attributes)
    return config

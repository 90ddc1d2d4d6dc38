"""Runs graphs on `shim-cuda`: on the GPU if there is one, and else on the emulator.

g = GraphBuilder()
y = g.op("ADD", g.input(F32, (3, 5)), g.input(F32, (5,)), 0)
cuda.check(g, y)
"""

import subprocess
import sys

import numpy as np
import pytest

from nnapi_shim import _native
from nnapi_shim._enums import Space
from nnapi_shim.compiler import Options
from nnapi_shim.devices import cuda_device
from nnapi_shim.devices.cuda.program import ProgramBuilder
from nnapi_shim.devices.cuda.source import specialized
from nnapi_shim.devices.cuda.target import Gpu, GpuTarget
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.runtime import Compilation, Limits
from tests.support.cuda import emulator
from tests.support.graphs import assert_close, run_between_guards

_ABSENCE = cuda_device.why_absent()
HAS_GPU = _ABSENCE is None
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason=f"needs a GPU: {_ABSENCE}")
needs_emulator = pytest.mark.skipif(HAS_GPU, reason="needs the emulator, which a GPU rules out")

GPUS = {
    75: Gpu(75, 40, 64 << 10, 0, 1024, 16),  # T4
    80: Gpu(80, 108, 163 << 10, 1024, 2048, 32),  # A100
    90: Gpu(90, 132, 227 << 10, 1024, 2048, 32),  # H100
    120: Gpu(120, 170, 99 << 10, 1024, 1536, 24),  # RTX 5090
}


class _EmulatedDevice(cuda_device.CudaDevice, kw_only=True):
    capability: int

    @property
    def gpu(self):
        return GPUS[self.capability]


def device(capability=90):
    """The emulator plays the GPU of this capability. A real one is what it is."""
    if HAS_GPU:
        return cuda_device.CudaDevice()
    emulator.install()
    return _EmulatedDevice(capability=capability)


def compiled(g, *outputs, relaxed=False, capability=90, algorithms=None, threads=1):
    """`algorithms` holds the option wanted for each decision, in all operations."""
    graph, options = g.graph(*outputs), Options(threads, relaxed)
    wanted = dict.fromkeys(range(len(graph.nodes)), algorithms or {})
    options = Options(threads, relaxed, placement=options.placement._replace(algorithms=wanted))
    return Compilation(graph, [device(capability)], options)


def run(g, *outputs, **settings):
    """Runs the graph twice as one plan, wholly on the GPU. Takes the keywords of `compiled`."""
    plan = compiled(g, *outputs, **settings).plan_for(list(g.feeds.values()))
    assert plan is not None, "the graph does not compile to one plan"
    feeds = [fed.array for fed in g.feeds.values()]
    first = plan.run(feeds, _native.Workspaces(), Limits())
    results = run_between_guards(plan, feeds, "end", times=1)
    for got, again in zip(first, results, strict=True):
        assert got.tobytes() == again.tobytes(), "a second run gives other bytes"
    return [np.array(result) for result in results]


def check(g, *outputs, atol=1e-5, rtol=5 * 2**-23, steps=0, **settings):
    """Asserts that the GPU agrees with the reference, as `g.check` does. Returns its results."""
    results = run(g, *outputs, **settings)
    for output, got, want in zip(outputs, results, g.run(*outputs), strict=True):
        assert_close(got, want, output.type, atol, rtol, steps, "shim-cuda")
    return results


def program(g, *outputs, relaxed=False, capability=90, algorithms=None):
    """What the graph becomes on that GPU. Nothing is compiled."""
    graph = g.canonical(*outputs)
    ends = [
        [Ref(Buffer(space, t.type.nbytes, i)) for i, t in enumerate(tensors)]
        for space, tensors in ((Space.INPUT, graph.inputs), (Space.OUTPUT, graph.outputs))
    ]
    wanted = Algorithms(dict.fromkeys(range(len(g.nodes)), algorithms or {}))
    builder = ProgramBuilder(graph, GpuTarget(GPUS[capability], relaxed), wanted)
    list(builder.kernels(*ends, None))
    return builder.program


def launches(g, *outputs, **settings):
    """The names of the kernels that compute the graph, in order, without the transfers."""
    body = program(g, *outputs, **settings).body
    return [launch.kernel.name for node in body for launch in node.launches]


def in_own_process(test):
    """For a test through the C API, which lists its devices only once in a process.

    The test gets the emulator's State, or None on a GPU.
    """

    def launcher():
        code = "import runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]].run_here()"
        command = [sys.executable, "-c", code, test.__code__.co_filename, test.__name__]
        done = subprocess.run(command, cwd=emulator.ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    launcher.run_here = lambda: test(None if HAS_GPU else emulator.install_and_list())
    return launcher


def copying(count, item="uint4"):
    return specialized("copy", {"THREADS": 32, "COUNT": count, "ITEM": item})

"""The GPU and the CPU together, through the delegate and the C API.

A process lists its devices once, so the tests run in one of their own, which has the emulator
unless there is a GPU. There the GPU declines SOFTMAX, whatever kernels it has.
"""

import contextlib
import io
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import pytest

from nnapi_shim._enums import LogLevel
from nnapi_shim.cli import main
from nnapi_shim.client import Compilation, NnapiError
from nnapi_shim.devices.base import GpuError
from nnapi_shim.devices.cuda_device import CudaDevice
from nnapi_shim.tflite.callbacks import Plugin
from nnapi_shim.tflite.library.devices import CPU, GPU, Choice
from nnapi_shim.tflite.plugin.schedule_file import Place
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.scheduling import trials
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support import cuda
from tests.support.models import doubler
from tests.support.profiling import profile_model
from tests.support.tflite import assert_close, draw, keep_on_host

SHAPE = (2, 4, 4)  # A CUMSUM along the middle needs no reshape, and so fuses with nothing.


def _start():
    if not cuda.HAS_GPU:
        cuda.emulator.install_and_list()
    declines = CudaDevice.declines
    CudaDevice.declines = lambda self, node: (
        "it has no scan" if type(node.op).__name__ == "CumulativeSum" else declines(self, node)
    )


@pytest.fixture(scope="module")
def process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start) as pool:
        yield pool


def chain(*names):
    graph = GraphWriter()
    x = graph.input(TensorSpec(SHAPE))
    for name in names:
        if name == "host":
            x = keep_on_host(graph, x, TensorSpec(SHAPE))
        else:
            x = graph.add(name, [x, constant(1)] if name == "CUMSUM" else [x], TensorSpec(SHAPE))
    return write_model(graph.returning(x))


def devices(content, **options):
    """Of each node, after checking the results."""
    interpreter, [report] = open_delegated(content, **options)
    inputs = [draw(np.random.default_rng(0), SHAPE, "float32")]
    expected = run(open_plain(content, Kernels.REFERENCE), inputs)
    assert_close(run(interpreter, inputs)[0], expected[0])
    return [node.device for node in report.nodes]


@contextlib.contextmanager
def counting_parts():
    with mock.patch.object(CudaDevice, "step", autospec=True, side_effect=CudaDevice.step) as step:
        yield step


def the_gpu_is_used_only_when_it_is_asked_for(_):
    content = chain("ABS", "NEG")
    with counting_parts() as step:
        assert devices(content) == devices(content, disallow_nnapi_cpu=True) == [CPU, CPU]
        Compilation(doubler(2))
        Compilation(doubler(2), [GPU, CPU])
        assert step.call_count == 0
    assert devices(content, accelerator_name=GPU) == [GPU, GPU]
    timed = {"max_execution_timeout_duration_ns": 10**11}
    assert devices(content, accelerator_name=GPU, **timed) == [GPU, GPU]
    with mock.patch.dict(os.environ, NNAPI_SHIM_DEVICE=GPU), counting_parts() as step:
        assert Compilation(doubler(2)).run(np.float32([1, 2]))[0].tolist() == [2, 4]
        Compilation(doubler(2), [GPU, CPU])
        assert step.call_count == 1
        assert devices(content) == [GPU, GPU]


def small_fragments_stay_on_the_cpu(_):
    assert devices(chain("ABS", "CUMSUM", "NEG"), accelerator_name=GPU) == [CPU] * 3
    assert devices(chain("ABS", "host", "NEG"), accelerator_name=GPU) == [CPU, None, CPU]


def a_gpu_that_fails_says_so_and_breaks_no_model(_):
    failing = mock.patch.object(CudaDevice, "step", side_effect=GpuError("the driver is too old"))
    with failing, mock.patch.object(Plugin, "log") as log:
        assert devices(chain("ABS", "NEG"), accelerator_name=GPU) == [CPU, CPU]
        with pytest.raises(NnapiError, match="OP_FAILED: the driver is too old"):
            Compilation(doubler(2), [GPU])
    line = "the GPU has failed, so shim-cpu runs its nodes: the driver is too old"
    log.assert_called_once_with(LogLevel.ERROR, line)


def a_schedule_makes_one_plan_of_both_devices(folder):
    content, file = chain("ABS", "NEG", "CUMSUM", "ABS", "NEG"), folder / "schedule.json"
    bench = trials.Bench(content, [np.ones(SHAPE, np.float32)], 1, {})
    bench.open_device(CPU)
    wanted = enumerate([GPU, GPU, GPU, CPU, GPU])
    file.write_bytes(bench.format({Place(*bench.digests, i): Choice(d) for i, d in wanted}, {}))
    for _ in range(2):
        assert devices(content, schedule=file, cache_dir=folder) == [GPU, GPU, CPU, CPU, GPU]
    assert devices(content, schedule=file, accelerator_name=CPU) == [CPU] * 5
    steps = profile_model(content, 1, 0, schedule=file).steps.values()
    assert [[node.index for node in step.nodes] for step in steps if step.nodes] == [
        [0, 1],
        [2],
        [3],
        [4],
    ]


def the_command_measures_both_devices(folder):
    content, model, file = chain("ABS", "NEG", "CUMSUM"), folder / "m.tflite", folder / "s.json"
    model.write_bytes(content)
    hurry = mock.patch.multiple(trials, _BLOCK_SECONDS=0, _RACE_ROUNDS=2, _LINK_FLOATS=1024)
    with hurry, contextlib.redirect_stdout(io.StringIO()) as out, pytest.raises(SystemExit) as end:
        main(["schedule", str(model), "-o", str(file), "--json"])
    assert end.value.code == 0
    document = json.loads(out.getvalue())
    fused, declined = document["costs"]["groups"]
    assert [node["op"] for node in fused["nodes"]] == ["ABS", "NEG"]
    assert min(fused["cpu"], fused["gpu"], declined["cpu"]) > 0
    assert declined["gpu"] is None
    assert [tensor["users"] for tensor in document["costs"]["tensors"]] == [
        [-1, 0],
        [0, 1],
        [-1, 1],
    ]
    assert list(document["alone"]) == [CPU, GPU]
    assert devices(content, schedule=file) == [node["device"] for node in document["nodes"]]


@pytest.mark.parametrize(
    "scenario",
    [
        the_gpu_is_used_only_when_it_is_asked_for,
        small_fragments_stay_on_the_cpu,
        a_gpu_that_fails_says_so_and_breaks_no_model,
        a_schedule_makes_one_plan_of_both_devices,
        the_command_measures_both_devices,
    ],
)
def test_with_a_gpu(process, scenario, tmp_path):
    process.submit(scenario, tmp_path).result()

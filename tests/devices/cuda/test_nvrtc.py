"""NVRTC takes every kernel, for each generation at which the PTX or its translation changes."""

import resource
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from nnapi_shim._enums import OperandCode, ResultCode
from nnapi_shim.devices.base import GpuError
from nnapi_shim.devices.cuda.nvrtc import compile_kernel, load_nvrtc
from nnapi_shim.devices.cuda.source import FOLDER
from nnapi_shim.graph import Tensor
from nnapi_shim.ops.schema.slots import BOOL8, C64, F32, I32, I64, S16
from tests.support import cuda, recurrent
from tests.support.attention import attend, hiding, operands
from tests.support.cuda import copying
from tests.support.cuda.weights import Layers
from tests.support.filters import Network
from tests.support.graphs import GraphBuilder, tensor_type
from tests.support.hosts import output_of

CAPABILITIES = (75, 90)
OTHER_CAPABILITIES = [pytest.param(each, marks=pytest.mark.longest) for each in (80, 120)]
ANY_F32, ANY_I32 = tensor_type(F32), tensor_type(I32)


def layers(family):
    g = Network(family)
    stem = g.conv(g.image(1, 13, 9, 3), 3, 32, 3)
    return g, g.conv(g.depthwise(stem, 32, 3), 32, 40), g.grouped(g.image(2, 5, 4, 6), 6, 6, 3, 3)


def deep_layer(family):
    """On Hopper, warpgroups in a cluster."""
    g = Network(family)
    return g, g.conv(g.image(8, 7, 7, 512), 512, 256, 3)


def rows():
    g = GraphBuilder()
    x = g.input(F32, (5, 64))
    spread = g.op("ADD", g.op("MEAN", g.op("MUL", x, x, 0), [1], 1), np.float32([1e-3]), 0)
    weights = g.constant(OperandCode.TENSOR_QUANT8_SYMM, (20, 64), 0.004)
    integers, shares = g.input(S16, (3, 50), 2e-4), tensor_type(S16, None, 2**-15)
    return (
        g,
        g.op("MUL", x, g.op("RSQRT", spread), 0),
        g.op("FULLY_CONNECTED", x, weights, g.constant(F32, (20,)), 0, extended=True),
        g.op("SOFTMAX", x, 1.0),
        g.op("SOFTMAX", integers, 1.0, 1, out=shares, extended=True),
        g.op("ADD", integers, integers, 0, extended=True),
        g.op("BATCH_MATMUL", integers, integers, False, True, extended=True),
        g.op("REDUCE_MAX", x, [1], False),
        g.op("CUMSUM", x, 1, False, False),
        *g.op("TOPK_V2", x, 3, out=[ANY_F32, ANY_I32]),
        g.op("RFFT2D", x, [4, 64], out=tensor_type(C64)),
    )


def stored_weights():
    g = Layers()
    row, rows = g.input(F32, (1, 96)), g.input(F32, (20, 96))
    normed = g.norm(rows, g.constant(F32, (96,)), g.constant(F32, (96,)))
    return (
        g,
        g.dense(row, g.weights("int4 32", 24, 96), dynamic=True),
        g.dense(row, g.weights("int4 32", 24, 96)),
        g.dense(g.input(F32, (3, 75)), g.weights("int8 channel", 24, 75), dynamic=True),
        g.dense(normed, g.weights("int2 channel", 24, 96)),
    )


def images_and_indices():
    g = GraphBuilder()
    x, indices = g.input(F32, (2, 4, 5, 8)), g.input(I32, (2, 1))
    found = [ANY_F32, tensor_type(OperandCode.TENSOR_QUANT8_ASYMM, None, 1.0)]
    return (
        g,
        g.op("MAX_POOL_2D", x, 1, 2, 2, 3, 3, 0),
        g.op("RESIZE_BILINEAR", x, 7, 9),
        g.op("TANH", g.op("GATHER", x, 1, g.input(I32, (3,)))),
        g.op("SCATTER_ND", indices, x, [3, 4, 5, 8], out=ANY_F32),
        g.op("SCATTER", g.input(F32, (9, 3)), g.input(I32, (70, 1)), g.input(F32, (70, 3)), [0]),
        *g.op("HASHTABLE_LOOKUP", g.input(I32, (5,)), [1, 2], x, out=found),
        *g.op("WHERE", g.input(BOOL8, (7, 5)), out=[tensor_type(I64), ANY_I32]),
    )


def attention():
    g = GraphBuilder()
    return g, attend(g, *operands(g, 3, 300), hiding(g, np.arange(300) < 9, -np.inf))


def lstm(arithmetic, features, units):
    g, sizes = GraphBuilder(), {"steps": 2, "batch": 1, "depth": 7, "units": units}
    operands = recurrent.one_direction(features, arithmetic=arithmetic, **sizes)
    if arithmetic == "integer":
        op, settings = "QUANTIZED_LSTM", {"extended": True, **recurrent.quantized_scales(features)}
    else:
        op, settings = "UNIDIRECTIONAL_SEQUENCE_LSTM", {}
    return g, *recurrent.add_layer(g, op, operands, time_major=True, **settings).values()


def svdf():
    g, operands = GraphBuilder(), recurrent.svdf(batch=2, depth=11, units=17, rank=2, memory=9)
    return g, *recurrent.add_layer(g, "SVDF", operands, rank=2).values()


SAMPLES = {
    "float layers": lambda **on: cuda.program(*layers("float32"), **on),
    "relaxed layers": lambda **on: cuda.program(*layers("float32"), relaxed=True, **on),
    "quantised layers": lambda **on: cuda.program(*layers("uint8"), **on),
    "a deep relaxed layer": lambda **on: cuda.program(*deep_layer("float32"), relaxed=True, **on),
    "a deep quantised layer": lambda **on: cuda.program(*deep_layer("int8"), **on),
    "rows": lambda **on: cuda.program(*rows(), **on),
    "stored weights": lambda **on: cuda.program(*stored_weights(), **on),
    "images and indices": lambda **on: cuda.program(*images_and_indices(), **on),
    "attention": lambda **on: cuda.program(*attention(), **on),
    "relaxed attention": lambda **on: cuda.program(*attention(), relaxed=True, **on),
    "a large LSTM": lambda **on: cuda.program(*lstm("float", "", 256), **on),
    "a small LSTM": lambda **on: cuda.program(*lstm("integer", "cifg", 20), **on),
    "a full LSTM": lambda **on: cuda.program(*lstm("integer", "projection norm", 20), **on),
    "SVDF": lambda **on: cuda.program(*svdf(), **on),
}


def test_the_samples_use_every_kernel():
    programs = [sample(capability=c) for sample in SAMPLES.values() for c in CAPABILITIES]
    used = {launch.kernel.name for program in programs for launch in program.launches}
    # The tests below compile the last.
    assert used | {"copy"} == {file.stem for file in FOLDER.glob("*.cu")}


@pytest.mark.slow
@pytest.mark.parametrize("capability", [*CAPABILITIES, *OTHER_CAPABILITIES])
@pytest.mark.parametrize("sample", SAMPLES)
def test_they_compile(sample, capability):
    launches = SAMPLES[sample](capability=capability).launches
    for kernel in dict.fromkeys(launch.kernel for launch in launches):
        assert compile_kernel(kernel, capability).startswith(b"\x7fELF")


@pytest.mark.slow
def test_a_product_with_more_rows_than_an_int_holds():
    g = Network("int8")
    x = Tensor(tensor_type(g.code, (1, 2**16, 2**16 - 1, 1), *g.activations()))
    g.feeds[x] = x  # It is never run.
    [(_, [launch], _)] = cuda.program(g, g.conv(x, 1, 1, 3)).body
    assert launch.kernel.name == "gemm"
    assert compile_kernel(launch.kernel, 75).startswith(b"\x7fELF")


@pytest.mark.parametrize("capability", [75, 90])
def test_nvrtc_makes_a_cubin(capability):
    assert compile_kernel(copying(1), capability).startswith(b"\x7fELF")


def test_a_gpu_newer_than_nvrtc_gets_the_code_of_its_own_major_version():
    assert compile_kernel(copying(1), 79) == compile_kernel(copying(1), 75)
    with pytest.raises(GpuError, match=r"compute capability 99\.0.*--upgrade"):
        compile_kernel(copying(1), 990)


@pytest.mark.parametrize("call", ["nvrtcCreateProgram", "nvrtcCompileProgram", "nvrtcGetCUBIN"])
def test_nvrtc_may_run_out_of_memory(monkeypatch, call):
    nvrtc = load_nvrtc()
    monkeypatch.setattr(nvrtc, call, lambda *_: (nvrtc.nvrtcResult.NVRTC_ERROR_OUT_OF_MEMORY,))
    with pytest.raises(GpuError, match="OUT_OF_MEMORY") as raised:
        compile_kernel(copying(1), 75)
    assert raised.value.code == ResultCode.OUT_OF_MEMORY


def test_nvrtc_need_not_find_its_own_builtins():
    script = """if True:
        from nnapi_shim.devices.cuda.nvrtc import load_nvrtc

        load_nvrtc()
        print("libnvrtc-builtins.so" in open("/proc/self/maps").read())
    """
    assert output_of(sys.executable, "-c", script) == "True\n"


def test_the_hosts_stack_limit_is_never_changed():
    limits = {resource.getrlimit(resource.RLIMIT_STACK)}
    with ThreadPoolExecutor(1) as pool:
        compiling = pool.submit(compile_kernel, copying(1), 75)
        while not wait([compiling], timeout=1e-3).done:
            limits.add(resource.getrlimit(resource.RLIMIT_STACK))
    assert compiling.result() and len(limits) == 1

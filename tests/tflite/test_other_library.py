"""With `nnapi_library`, the delegate drives somebody else's NNAPI."""

import ctypes
import subprocess
from pathlib import Path

import pytest

import nnapi_shim
from tests.support.tflite import (
    HOSTS,
    GraphWriter,
    check_declined,
    check_model,
    constant,
    one_op,
    result,
    tensor,
    weights,
)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("vendor") / "libneuralnetworks.so"
    source = Path(__file__).with_name("partial_nnapi.c")
    flags = ["-shared", "-fPIC", "-Wl,-Bsymbolic", "-Wl,-soname,libneuralnetworks.so"]
    flags += [f"-I{nnapi_shim.include_dir()}", f'-DREAL_LIBRARY="{nnapi_shim.library_path()}"']
    subprocess.run(["cc", *flags, source, "-o", path, "-ldl"], check=True)
    yield path
    assert counter(path, "calls_beyond_level_3") == 0


def counter(library, name):
    return ctypes.c_int.in_dll(ctypes.CDLL(str(library)), name).value


def network():
    graph = GraphWriter()
    x = graph.input(tensor((1, 6, 6, 3)))
    taps = [weights((4, 3, 3, 3)), weights([4])]
    x = graph.add("CONV_2D", [x, *taps], result(), stride_w=1, stride_h=1)
    x = graph.add("MUL", [x, constant(0.25)], result())
    x = graph.add("LOGISTIC", [x], result())
    x = graph.add("FULLY_CONNECTED", [x, weights((5, 4)), None], result(), keep_num_dims=True)
    return graph.returning(x)


def test_it_gets_what_it_supports_and_the_host_the_rest(library):
    before = counter(library, "computations")
    [report] = check_model(network(), declined=["LOGISTIC"], nnapi_library=library)
    assert [node.device for node in report.nodes] == [
        "vendor-npu",
        "vendor-npu",
        None,
        "vendor-npu",
    ]
    assert "not supported by vendor-npu" in report.declined[0].reason
    assert counter(library, "computations") >= before + 4


def test_a_resize_compiles_again_with_fixed_shapes(library):
    shapes = [[(2, 7, 5, 3)], [(1, 6, 6, 3)]]
    check_model(network(), declined=["LOGISTIC"], shapes=shapes, nnapi_library=library)


def test_shapes_that_it_cannot_take_run_on_the_cpu(library, capfd):
    graph = one_op("ADD", [tensor((2, 3)), tensor([3])], result())
    before = counter(library, "computations")
    shapes = [[(1, 2, 1, 2, 3), (3,)], [(4, 3), (3,)]]
    check_model(graph, runs=1, shapes=shapes, nnapi_library=library)
    assert counter(library, "computations") == before + 2 * len(HOSTS)
    assert "these shapes run on the CPU instead: node 0 (ADD)" in capfd.readouterr().err


def test_options_of_later_levels_are_not_passed_on(library):
    options = {"execution_priority": "high", "max_execution_timeout_duration_ns": 10**10}
    options |= {"use_burst_computation": True, "accelerator_name": "vendor-npu"}
    check_model(network(), declined=["LOGISTIC"], nnapi_library=library, **options)
    assert counter(library, "bursts") > 0


def int8(shape):
    return tensor(shape, "int8", scale=0.1)


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (one_op("RELU", [int8([4])], result("int8", scale=0.1)), "feature level 4"),
        (one_op("BATCH_MATMUL", [tensor((2, 3)), tensor((3, 2))], result()), "feature level 6"),
        (one_op("ADD", [tensor([2], "int64")] * 2, result("int64")), "this package's NNAPI"),
        (one_op("ADD", [tensor(())] * 2, result()), "this package's NNAPI"),
        (one_op("ADD", [tensor([2] * 5)] * 2, result()), "BAD_DATA"),
    ],
)
def test_what_it_lacks_stays_with_the_host(library, graph, reason):
    check_declined(graph, reason, nnapi_library=library)

"""With `nnapi_library`, the delegate drives somebody else's NNAPI."""

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim.tflite.report import collect_reports
from nnapi_shim.toolkit import samples
from nnapi_shim.toolkit.interpreters import Kernels, open_plain, run
from nnapi_shim.toolkit.writer import write_model
from tests.support.drivers import NAME, build_support_library
from tests.support.libraries import counter, partial_library
from tests.support.tflite import (
    HOSTS,
    GraphWriter,
    assert_close,
    check_declined,
    check_model,
    constant,
    one_op,
    preview,
    result,
    tensor,
    weights,
)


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


@pytest.mark.parametrize("host", HOSTS)
def test_our_own_library_takes_what_it_leaves(library, host):
    graph = network()
    check_model(graph)
    content, feed = write_model(graph), [np.ones((1, 6, 6, 3), np.float32)]
    delegates = [nnapi_shim.load_delegate(nnapi_library=library), nnapi_shim.load_delegate()]
    with collect_reports() as reports:
        both = HOSTS[host].Interpreter(model_content=content, experimental_delegates=delegates)
    both.allocate_tensors()
    assert [node.op for node in reports[1].nodes if node.device == "shim-cpu"] == ["LOGISTIC"]
    assert_close(run(both, feed)[0], run(open_plain(content, Kernels.REFERENCE), feed)[0])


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


def test_state_outputs_of_a_sequence_came_with_level_4(library):
    [report] = preview(samples.lstm(2, 4), {"nnapi_library": library})
    assert [node.reason[-15:] for node in report.declined] == ["feature level 4"] * 2


def int8(shape):
    return tensor(shape, "int8", scale=0.1)


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (one_op("RELU", [int8([4])], result("int8", scale=0.1)), "feature level 4"),
        (one_op("BATCH_MATMUL", [tensor((2, 3)), tensor((3, 2))], result()), "feature level 6"),
        (one_op("ADD", [tensor([2], "int32")] * 2, result("int32")), "form of ADD needs NNAPI"),
        (one_op("ADD", [tensor([2], "int64")] * 2, result("int64")), "this package's NNAPI"),
        (one_op("ADD", [tensor(())] * 2, result()), "this package's NNAPI"),
        (one_op("ADD", [tensor([2] * 5)] * 2, result()), "BAD_DATA"),
    ],
)
def test_what_it_lacks_stays_with_the_host(library, graph, reason):
    check_declined(graph, reason, nnapi_library=library)


def test_a_library_of_level_1_has_no_devices_and_computes_asynchronously(tmp_path):
    library = partial_library(tmp_path, hidden="*Device*; *urst*; *_compute; *relax*; *PerChannel*")
    graph = network()
    graph.returning(graph.add("SUB", graph.outputs * 2, result()), *graph.outputs)
    options = {"allow_fp16": True, "use_burst_computation": True, "disallow_nnapi_cpu": True}
    [report] = check_model(graph, declined=["SUB"], nnapi_library=library, **options)
    assert "feature level 2" in report.declined[0].reason


@pytest.mark.parametrize("options", [{}, {"accelerator_name": NAME, "use_burst_computation": True}])
def test_a_support_library_driver(tmp_path, options):
    graph = one_op("ADD", [tensor((1, 4)), weights((1, 4))], result())
    [report] = check_model(graph, nnapi_library=build_support_library(tmp_path), **options)
    assert [node.device for node in report.nodes] == [NAME]

"""Shapes that change, that the file gets wrong, and that NNAPI cannot spell."""

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim.tflite.plugin import partition
from nnapi_shim.tflite.report import collect_reports
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.tflite import (
    HOSTS,
    GraphWriter,
    assert_close,
    at_any_speed,
    check_declined,
    check_model,
    check_op,
    constant,
    draw,
    given,
    keep_on_host,
    one_op,
    result,
    tensor,
    weights,
)

_UNIT_STRIDES = {"stride_w": 1, "stride_h": 1}


def small_network():
    graph = GraphWriter()
    x = graph.input(tensor((1, 8, 8, 3), signature=(-1, -1, -1, 3)))
    taps = [weights((4, 3, 3, 3)), weights([4])]
    x = graph.add("CONV_2D", [x, *taps], result(), stride_w=2, stride_h=2)
    x = graph.add("MEAN", [x, constant([1, 2])], result())
    return graph.returning(graph.add("FULLY_CONNECTED", [x, weights((5, 4)), None], result()))


@pytest.mark.parametrize(("allowed", "compilations"), [(None, 1), (False, 3)])
def test_resizing_keeps_the_compilation_unless_told_not_to(monkeypatch, allowed, compilations):
    made = []
    real = partition.Compilation
    monkeypatch.setattr(partition, "Compilation", lambda *a, **k: made.append(a) or real(*a, **k))
    shapes = [[(3, 8, 8, 3)], [(1, 13, 5, 3)], [(1, 8, 8, 3)]]
    check_model(small_network(), shapes=shapes, allow_dynamic_dimensions=allowed)
    assert len(made) == compilations * len(HOSTS)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("allocates_first", [False, True])
def test_a_network_too_deep_for_the_placeholder_sizes_of_its_file(host, allocates_first):
    def image(depth):
        return tensor((1, 1, 1, depth), signature=(-1, -1, -1, depth))

    graph = GraphWriter([image(3)])
    x = graph.add("SPACE_TO_DEPTH", graph.inputs, image(12), block_size=2)
    inputs = [x, weights((3, 2, 2, 12)), weights([3])]
    x = graph.add("CONV_2D", inputs, image(3), padding="VALID", stride_w=2, stride_h=2)
    content = write_model(graph.returning(x))
    with collect_reports() as reports:
        delegates = [nnapi_shim.load_delegate()]
        interpreter = HOSTS[host].Interpreter(
            model_content=content, experimental_delegates=delegates
        )
    assert not reports[0].declined
    if allocates_first:
        interpreter.allocate_tensors()
        with pytest.raises(RuntimeError, match="yet to be resized"):
            interpreter.invoke()
    feed = [draw(np.random.default_rng(0), (2, 10, 12, 3), "float32")]
    assert_close(
        run(interpreter, feed)[0], run(HOSTS[host].Interpreter(model_content=content), feed)[0]
    )


@pytest.mark.parametrize(
    ("name", "shape", "others", "options"),
    [
        ("FULLY_CONNECTED", (2, 12), [weights((5, 12)).value], {"keep_num_dims": True}),
        ("ADD_N", (1, 7), [np.ones((1, 7), np.float32)], {}),
        ("CONCATENATION", (3, 5, 7), [np.ones((2, 5, 7), np.float32)], {}),
        ("UNSORTED_SEGMENT_SUM", (3,), [[0, 1, 0], 2], {}),
        ("CONV_2D", (1, 5, 4, 3), [weights((2, 1, 1, 3)).value, [0.0, 1.0]], _UNIT_STRIDES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_open_size_that_only_one_number_fits(name, shape, others, options):
    x = tensor([1] * len(shape), signature=[-1] * len(shape))
    graph = GraphWriter([x])
    y = graph.add("RELU", [x], TensorSpec(x.shape, signature=x.signature))
    content = write_model(
        graph.returning(graph.add(name, [y, *map(constant, others)], TensorSpec(), **options))
    )
    interpreter, [report] = open_delegated(content)
    assert not report.declined
    feed = [draw(np.random.default_rng(0), shape, "float32")]
    stock = HOSTS["litert"].Interpreter(model_content=content)
    assert_close(run(interpreter, feed)[0], run(stock, feed)[0])


@at_any_speed()
def test_an_open_size_of_a_vector_of_sizes():
    size = tensor([1], "int32", signature=[-1])
    graph = one_op("RESIZE_NEAREST_NEIGHBOR", [tensor((1, 1, 1, 1)), size], TensorSpec())
    interpreter, [report] = open_delegated(write_model(graph))
    assert not report.declined
    feed = [np.ones((1, 1, 1, 1), np.float32), np.int32([2, 3])]
    assert_close(run(interpreter, feed)[0], np.ones((1, 2, 3, 1), np.float32))


@pytest.mark.parametrize("name", ["PACK", "CONCATENATION"])
def test_the_last_axis_of_a_tensor_whose_rank_depends_on_data(name):
    graph = GraphWriter([tensor([6]), given([2, 3])])
    x = graph.add("RESHAPE", graph.inputs, TensorSpec(() if name == "PACK" else (1,)))
    options = {"values_count": 2} if name == "PACK" else {}
    check_model(graph.returning(graph.add(name, [x, x], result(), axis=-1, **options)))


def test_resizing_to_any_rank_and_to_nothing():
    graph = one_op("ADD", [tensor((2, 3)), tensor([3])], result())
    pairs = [[(4,), (1,)], [(), ()], [(2, 1, 2, 1, 3), (3,)], [(0, 3), (3,)], [(2, 3), ()]]
    check_model(graph, shapes=pairs)


def test_resizing_changes_a_depth_multiplier():
    inputs = [tensor((1, 4, 4, 6)), weights((1, 3, 3, 6)), weights([6])]
    graph = one_op("DEPTHWISE_CONV_2D", inputs, result(), stride_w=1, stride_h=1)
    check_model(graph, shapes=[[(1, 4, 4, 2)]])


@pytest.mark.parametrize("host", HOSTS)
def test_an_impossible_resize_is_an_error_that_can_be_undone(host):
    graph = small_network()
    check_model(graph)
    interpreter, _ = open_delegated(write_model(graph), host=HOSTS[host])
    good = np.ones((1, 8, 8, 3), np.float32)
    [before] = run(interpreter, [good])
    with pytest.raises(RuntimeError, match=r"node 0 \(CONV_2D\).*3 channels"):
        run(interpreter, [np.ones((1, 8, 8, 2), np.float32)])
    np.testing.assert_array_equal(run(interpreter, [good])[0], before)


def test_an_op_of_several_steps_whose_result_has_no_rank_in_the_file():
    check_op("ADD", [tensor((2, 3), "int16")] * 2, TensorSpec((), "int16"))


@pytest.mark.parametrize("claimed", [(), (7,), (9, 9), (1, 1, 1, 1, 1)])
def test_wrong_shapes_in_the_file_do_not_matter(claimed):
    graph = GraphWriter()
    x = graph.input(tensor((2, 3, 4)))
    y = graph.add("RELU", [x], TensorSpec(claimed))
    z = graph.add("CONCATENATION", [x, y], TensorSpec(claimed), axis=-1)
    check_model(graph.returning(graph.add("SOFTMAX", [z], TensorSpec(claimed), beta=1.0)))


def test_tensors_of_rank_0():
    graph = GraphWriter()
    x, gain = graph.input(tensor((2, 3))), graph.input(tensor(()))
    mean = graph.add("MEAN", [x, constant([0, 1])], result())
    scalar = graph.add("MUL", [mean, graph.add("ADD", [gain, constant(1.5)], result())], result())
    check_model(graph.returning(scalar, graph.add("SUB", [x, scalar], result())))


def test_a_rank_0_tensor_crosses_between_us_and_the_host():
    graph = GraphWriter()
    x = graph.input(tensor((1, 1)))
    scalar = graph.add("RESHAPE", [x, constant(np.zeros(0, np.int32))], result())
    y = graph.add("TANH", [keep_on_host(graph, scalar)], result())
    check_model(graph.returning(y), declined=["ADD"])


def test_an_empty_constant():
    inputs = [tensor((2, 3)), constant(np.zeros((2, 0), np.float32))]
    check_op("CONCATENATION", inputs, result(), axis=1)


def test_a_node_whose_inputs_are_all_constant():
    check_op("ADD", [weights((2, 3)), weights([3])], result())


def test_a_shape_computed_in_the_graph():
    graph = GraphWriter()
    x = graph.input(tensor((2, 3, 4)))
    shape = graph.add("SHAPE", [x], result("int32"), out_type="int32")
    bounds = [constant([0]), constant([1]), constant([1])]
    batch = graph.add("STRIDED_SLICE", [shape, *bounds], result("int32"), shrink_axis_mask=1)
    target = graph.add("PACK", [batch, constant(-1)], result("int32"), values_count=2)
    rows = graph.add("RESHAPE", [x, target], result())
    y = graph.add("FULLY_CONNECTED", [rows, weights((5, 12)), None], result())
    check_model(graph.returning(y), shapes=[[(7, 2, 6)]])


@pytest.mark.parametrize("host", HOSTS)
@at_any_speed()
def test_a_shape_that_changes_from_run_to_run(host):
    graph = GraphWriter()
    x, target = graph.input(tensor([6000])), graph.input(given([6000, 1]))
    y = graph.add("RESHAPE", [x, target], TensorSpec((1, 1)))
    z = graph.add(
        "SOFTMAX", [keep_on_host(graph, y, TensorSpec((1, 1)))], TensorSpec((1, 1)), beta=1
    )
    interpreter, [report] = open_delegated(write_model(graph.returning(y, z)), host=HOSTS[host])
    assert len(report.partitions) == 2
    values = np.arange(6000, dtype=np.float32) / 6000
    for shape in [(2, 3000), (60, 100), (2, 3000)]:
        reshaped, softmax = run(interpreter, [values, np.int32(shape)])
        np.testing.assert_array_equal(reshaped, values.reshape(shape))
        # The host may keep its own node's old shape, as the number of elements is the same.
        np.testing.assert_allclose(softmax.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("allow_dynamic_dimensions", [None, False])
def test_a_result_that_grows_and_shrinks(allow_dynamic_dimensions):
    graph = GraphWriter()
    x, padding = graph.input(tensor([3])), graph.input(tensor((1, 2), "int32", low=0, high=5000))
    y = graph.add("PAD", [x, padding], result())
    z = graph.add("RELU", [keep_on_host(graph, y)], result())
    check_model(
        graph.returning(y, z),
        declined=["ADD"],
        runs=5,
        allow_dynamic_dimensions=allow_dynamic_dimensions,
    )


@pytest.mark.parametrize("host", HOSTS)
@at_any_speed()
def test_a_dynamic_result_can_be_read_when_it_is_empty(host):
    inputs = [tensor([4]), constant([0]), given([1])]
    interpreter, _ = open_delegated(
        write_model(one_op("SLICE", inputs, TensorSpec((1,)))), 1, HOSTS[host]
    )
    x = np.arange(4, dtype=np.float32)
    for size in (0, 3, 0, 0, 4):
        np.testing.assert_array_equal(run(interpreter, [x, np.int32([size])])[0], x[:size])


def test_an_old_reshape_whose_second_input_has_no_data():
    graph = one_op("RESHAPE", [tensor((2, 3)), TensorSpec((), "int32")], result(), new_shape=[3, 2])
    check_declined(graph, "neither a shape nor a constant")


@pytest.mark.parametrize("matrix", [weights((3, 4)), weights((3, 4), "int8", scale=0.01)])
def test_a_dense_layer_ignores_a_partial_row_as_the_host_does(matrix):
    inputs = [tensor((2, 4)), matrix, None]
    graph = one_op("FULLY_CONNECTED", inputs, result(), asymmetric_quantize_inputs=True)
    check_model(graph, shapes=[[(2, 5)], [(3, 4)]])


@at_any_speed()
def test_a_result_that_outgrows_its_buffer_is_computed_again_in_silence(capfd):
    graph = GraphWriter()
    found = graph.add("WHERE", [graph.input(TensorSpec((5000,)))], TensorSpec((1, 1), "int64"))
    interpreter, [report] = open_delegated(write_model(graph.returning(found)))
    assert not report.declined
    capfd.readouterr()
    assert run(interpreter, [np.ones(5000, np.float32)])[0].ravel().tolist() == list(range(5000))
    assert capfd.readouterr() == ("", "")

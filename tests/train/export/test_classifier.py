import numpy as np
import pytest

from nnapi_shim.toolkit.editing import unpack
from nnapi_shim.toolkit.interpreters import Kernels, open_plain, run
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from nnapi_shim.train.export import trained, with_classifier
from tests.support.classifiers import FORMS, classifier, examples, layers, real_outputs, weights

ONES = np.ones((4, 4), np.float32)


@pytest.mark.parametrize("classes", [2, 9])
@pytest.mark.parametrize("form", FORMS)
def test_another_number_of_classes(form, classes):
    x, new = examples(8), weights(1, classes)[2:]
    content, head = with_classifier(classifier(form, softmax=True), 0, classes)
    np.testing.assert_allclose(real_outputs(content, x), 1 / classes, atol=0.005)

    logits = layers(x, *weights(0)[:2], *new)[1]
    ranges = dict.fromkeys(range(20), (logits.min(), logits.max()))
    content = trained(content, 0, {head.weights: new[0], head.bias: new[1]}, ranges)
    expected = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    np.testing.assert_allclose(real_outputs(content, x), expected, atol=0.02)


def dense(graph, x, w=None, **options):
    shape = (*x.shape[:-1], 4)
    inputs = [x, w or constant(ONES), None]
    return graph.add("FULLY_CONNECTED", inputs, TensorSpec(shape), keep_num_dims=True, **options)


def tied(graph, x):
    w = constant(ONES)
    return [dense(graph, dense(graph, x, w), w, fused_activation_function="relu")]


def tied_behind_a_dequantize(graph, x):
    w = graph.add("DEQUANTIZE", [constant(ONES, "float16")], TensorSpec((4, 4)))
    return [dense(graph, dense(graph, x, w), w)]


def product_and_sum(graph, x):
    y = graph.add("BATCH_MATMUL", [x, constant(ONES)], TensorSpec(x.shape))
    y = graph.add("MUL", [y, constant(ONES[0] * 5)], TensorSpec(x.shape))
    return [graph.add("ADD", [constant(ONES[0]), y], TensorSpec(x.shape))]


def channels_first(graph, x):
    y = graph.add("TRANSPOSE", [dense(graph, x), constant([0, 2, 1])], TensorSpec(x.shape))
    return [y, graph.add("MEAN", [y, constant([2])], TensorSpec((1, 4)))]


def computed_target(graph, x):
    y = dense(graph, x)
    shape = graph.add("SHAPE", [y], TensorSpec((3,), "int32"), out_type="int32")
    rows = graph.add("SLICE", [shape, constant([1]), constant([1])], TensorSpec((1,), "int32"))
    target = graph.add("CONCATENATION", [rows, constant([4])], TensorSpec((2,), "int32"))
    return [graph.add("RESHAPE", [y, target], TensorSpec((4, 4), signature=(-1, 4)))]


def best_and_scores(graph, x):
    y = dense(graph, x)
    best = TensorSpec((1, 4), "int32")
    return [graph.add("ARG_MAX", [y, constant(2)], best, output_type="int32"), y]


def model_of(build):
    graph = GraphWriter()
    return write_model(graph.returning(*build(graph, graph.input(TensorSpec((1, 4, 4))))))


@pytest.mark.parametrize(
    ("build", "shapes", "scored", "value"),
    [
        (tied, [(1, 4, 3)], (0,), -16),
        (tied_behind_a_dequantize, [(1, 4, 3)], (0,), -16),
        (product_and_sum, [(1, 4, 3)], (0,), -4),
        (channels_first, [(1, 3, 4), (1, 3)], (0, 1), -4),
        (computed_target, [(4, 3)], (0,), -4),
        (best_and_scores, [(1, 4), (1, 4, 3)], (1,), -4),
    ],
)
def test_what_follows_the_layer_changes_with_it(build, shapes, scored, value):
    """Every other size is the old number of classes too."""
    content, head = with_classifier(model_of(build), 0, 3)
    graph = unpack(content).subgraphs[0]
    assert graph.tensors[head.weights].shape[head.depth_axis] == 4
    assert (head.bias is None) == (build is product_and_sum)
    content = trained(content, 0, {head.weights: -np.ones(12, np.float32)}, {})
    outputs = run(open_plain(content, Kernels.DEFAULT), [ONES[None]])
    assert ([y.shape for y in outputs], head.outputs) == (shapes, scored)
    assert [tuple(graph.tensors[index].shape) for index in graph.outputs] == shapes
    assert all((outputs[position] == value).all() for position in scored)


def test_of_two_heads_the_first_or_the_one_asked_for():
    content = model_of(lambda graph, x: [dense(graph, x), dense(graph, x)][::-1])
    assert [with_classifier(content, 0, 3, output)[1].node for output in (None, 1)] == [1, 0]


def test_a_layer_that_is_added_to_its_input_is_no_classifier():
    content = model_of(lambda g, x: [g.add("ADD", [dense(g, x), x], TensorSpec(x.shape))])
    with pytest.raises(ValueError, match="no classifier"):
        with_classifier(content, 0, 3)


@pytest.mark.parametrize("shape", [(1, 3), (1, 2, 2, 3)])
@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])
def test_a_model_that_ends_in_features_gets_a_layer(dtype, shape):
    fields = {"scale": 1 / 64, "zero_point": 128 * (dtype == "uint8")} if "int" in dtype else {}
    graph = GraphWriter()
    x = graph.input(TensorSpec(shape, dtype, **fields))
    y = graph.add("RESHAPE", [x, constant(shape)], TensorSpec(shape, dtype, **fields, key="out"))
    content, head = with_classifier(write_model(graph.returning(y), signatures={"s": 0}), 0, 2)
    w, b = np.float32([[1, -2, 3], [0, 1, 0]]), np.float32([1, -1])
    x = examples(5) if len(shape) == 4 else examples(5)[:, 0, 0]
    ranges = dict.fromkeys(range(9), (-7, 7))
    content = trained(content, 0, {head.weights: w, head.bias: b}, ranges)
    expected = x.reshape(5, -1, 3).mean(1) @ w.T + b
    np.testing.assert_allclose(real_outputs(content, x), expected, atol=0.08)
    details = open_plain(content, Kernels.DEFAULT).get_signature_runner().get_output_details()
    assert (details["out"]["name"], details["out"]["shape"].tolist()) == ("tensor2", [1, 2])

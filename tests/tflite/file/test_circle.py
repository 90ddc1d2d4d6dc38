"""Circle's own operators and weights, against NumPy and against Samsung's tools."""

import numpy as np
import pytest

from nnapi_shim import Session
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant
from tests.support import circle
from tests.support.circle import write_circle
from tests.support.packages import chain_files, identity, write_folder
from tests.support.shared import shared

SAMPLES = """built_fc_q4_0 built_fc_q8_0 built_gather_q4_0 built_rope one_tflite2circle_cnn
    onert_trained onert_trained_plus tico_attention tico_cnn tico_decoder tico_instance_norm
    tico_mlp tico_rms_norm tico_uint8_per_channel"""


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def answer(content, *inputs):
    [result] = Session(content).run(inputs).values()
    return result


def one_op(name, x, *constants, option=0, result=None):
    graph = GraphWriter()
    inputs = [graph.input(x), *map(constant, constants)]
    y = circle.add(graph, name, inputs, result or TensorSpec(x.shape), option)
    return write_circle(graph.returning(y))


@pytest.mark.parametrize("name", SAMPLES.split())
def test_a_sample(name):
    arrays = dict(np.load(shared(f"circle/{name}.npz")))
    expected = arrays.pop("output_0")
    actual = answer(shared(f"circle/{name}.circle"), *(arrays[key] for key in sorted(arrays)))
    # The rows beside 4-bit weights may be rounded to 8 bits, as they are by ONE.
    tolerance = 0.01 if name == "built_fc_q4_0" else 2e-6
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(("stored", "epsilon"), [(0.5, 0.5), (0.0, 1e-6)])
def test_rms_norm(stored, epsilon):
    x, gain = floats(2, 3, 8) / 1000, floats(8)
    expected = gain * x / np.sqrt(np.mean(x * x, -1, keepdims=True) + epsilon)
    actual = answer(one_op("RMS_NORM", TensorSpec((1, 1, 8)), gain, option=stored), x)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_a_quantised_norm_is_computed_in_float():
    x = TensorSpec((1, 4), "int16", scale=0.5)
    y = TensorSpec((1, 4), "uint8", scale=0.125, zero_point=100)
    content = one_op("RMS_NORM", x, np.float32([1, 2, 3, 4]), result=y)
    assert answer(content, [[6, -6, 6, -6]]).tolist() == [[108, 84, 124, 68]]


@pytest.mark.parametrize(
    ("shape", "axes", "row"), [((2, 4, 5, 3), (1, 2), 3), ((2, 3, 7), 2, (3, 1))]
)
def test_instance_norm(shape, axes, row):
    x, gain, shift = floats(*shape), floats(3, seed=1), floats(1)
    normal = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.25)
    actual = answer(one_op("INSTANCE_NORM", TensorSpec(shape), gain, shift, option=0.25), x)
    np.testing.assert_allclose(actual, normal * gain.reshape(row) + shift, atol=1e-5)


def rotated(x, sin, cos):
    first, second = np.split(x, 2, -1)
    return x * cos + np.concatenate([-second, first], -1) * sin


def test_rope_takes_a_row_of_its_tables_for_each_position():
    x, sin, cos = floats(1, 2, 3, 4), floats(1, 1, 3, 4, seed=1), floats(1, 1, 3, 4, seed=2)
    actual = answer(one_op("ROPE", TensorSpec(x.shape), sin, cos), x)
    np.testing.assert_allclose(actual, rotated(x, sin, cos), atol=1e-6)


@pytest.mark.parametrize("is_in_package", [False, True])
def test_attention_keeps_its_caches(tmp_path, is_in_package):
    wq, wk, wv, wo = weights = floats(4, 8, 8) / 3
    graph, cache = GraphWriter(), (1, 3, 2, 4)
    shapes = (1, 1, 8), (1, 1, 4), (1, 1, 4), (1, 1, 1, 3), cache, cache
    x, *others = (graph.input(TensorSpec(shape)) for shape in shapes)
    operands = [x, *map(constant, weights), *others, graph.input(TensorSpec((1,), "int64"))]
    y = circle.add(graph, "ATTENTION", operands, TensorSpec((1, 1, 8)))
    model = write_circle(graph.returning(y))
    if is_in_package:
        ports = [f"0:0:{position}" for position in range(7)]
        files = chain_files(models=["a", "b"], model_types=["circle", "tflite"], pkg_inputs=ports)
        model = write_folder(tmp_path, files | {"a": model, "b": identity((1, 1, 8))})
    session = Session(model)
    rows, sin, cos = floats(3, 8, seed=1), floats(3, 1, 4, seed=2), floats(3, 1, 4, seed=3)
    q, k, v = ((rows @ w.T).reshape(3, 2, 4) for w in (wq, wk, wv))
    mask = np.triu(np.full((3, 3), -np.inf), 1)
    scores = np.exp(
        np.einsum("qhd,khd->hqk", rotated(q, sin, cos), rotated(k, sin, cos)) / 2 + mask
    )
    mixed = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), v)
    for step, expected in enumerate(mixed.reshape(3, 8) @ wo.T):
        given = [[[rows[step]]], [cos[step]], [sin[step]], [[[mask[step]]]], [step]]
        [actual] = session.run(given).values()
        np.testing.assert_allclose(actual[0, 0], expected, atol=1e-5)


def ggml(type, rows, depth):
    """The tensor, and the numbers that it stands for."""
    rng, limit = np.random.default_rng(0), 8 if type == circle.Q4_0 else 128
    steps = rng.integers(-limit, limit, (rows, depth // 32, 32))
    scales = (rng.standard_normal((rows, depth // 32, 1)) / limit).astype(np.float16)
    stored = steps[..., :16] + 8 | steps[..., 16:] + 8 << 4 if limit == 8 else steps
    blocks = np.concatenate([scales.view(np.uint8), stored.astype(np.uint8)], -1)
    real = (steps * scales.astype(np.float32)).reshape(rows, depth)
    return TensorSpec((rows, depth), "uint8", value=blocks), real


@pytest.mark.parametrize("type", [circle.Q4_0, circle.Q8_0])
def test_a_dense_layer_of_ggml_weights(type):
    graph, (weights, real), x = GraphWriter(), ggml(type, 160, 128), floats(3, 128)
    y = graph.add("FULLY_CONNECTED", [graph.input(TensorSpec(x.shape)), weights], TensorSpec())
    expected = x @ real.T
    tolerance = (0.01 if type == circle.Q4_0 else 1e-6) * np.abs(expected).max()
    actual = answer(write_circle(graph.returning(y), {weights: type}), x)
    np.testing.assert_allclose(actual, expected, atol=tolerance)


@pytest.mark.parametrize("type", [circle.Q4_0, circle.Q8_0])
@pytest.mark.parametrize(("indices", "axis"), [([[4, 0], [2, 2]], 0), (3, 0), ([40, 1], 1)])
def test_gathering_from_ggml_weights(type, indices, axis):
    graph, (table, real) = GraphWriter(), ggml(type, 5, 64)
    given = graph.input(TensorSpec(np.shape(indices), "int64"))
    y = graph.add("GATHER", [table, given], TensorSpec(), axis=axis)
    actual = answer(write_circle(graph.returning(y), {table: type}), indices)
    assert actual.tolist() == real.take(indices, axis).tolist()


@pytest.mark.parametrize("is_float", [True, False])
@pytest.mark.parametrize("bits", [4, 8])
def test_unsigned_weights_with_a_zero_point_for_each_channel(bits, is_float):
    stored = np.uint8([[0, 15, 3, 9], [7, 1, 12, 2]])
    value = stored[:, 0::2] | stored[:, 1::2] << 4 if bits == 4 else stored
    weights = TensorSpec((2, 4), "uint8", [0.5, 0.25], [8, 1], value=value)
    graph, form = GraphWriter(), {} if is_float else {"dtype": "uint8", "scale": 1.0}
    x = graph.input(TensorSpec((1, 4), **form))
    y = graph.add("FULLY_CONNECTED", [x, weights], TensorSpec((1, 2), **form))
    content = write_circle(graph.returning(y), {weights: circle.UINT4} if bits == 4 else {})
    assert answer(content, [[2, 8, 4, 4]]).tolist() == [[12, 15]]


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
def test_int16_weights_with_an_int64_bias(name):
    graph, is_depthwise = GraphWriter(), name == "DEPTHWISE_CONV_2D"
    x = graph.input(TensorSpec((1, 1, 1, 2), "int16", 0.5))
    taps = np.int16([[[[1000, 400]]]] if is_depthwise else [[[[1000, 0]]], [[[0, 400]]]])
    weights = constant(taps, scale=[0.125, 0.25], axis=3 * is_depthwise)
    bias = constant(np.int64([16, -16]), scale=[0.0625, 0.125])
    shape = constant([1, 1, 1, 2], scale=1.0)
    operands = [shape, weights, x, bias] if name == "TRANSPOSE_CONV" else [x, weights, bias]
    y = graph.add(name, operands, TensorSpec((1, 1, 1, 2), "int16", 1.0), stride_w=1, stride_h=1)
    assert answer(write_circle(graph.returning(y)), [[[[4, -6]]]]).ravel().tolist() == [251, -302]


def test_what_nobody_can_confirm_is_refused_by_name():
    graph, names = GraphWriter(), ["BCQ_FULLY_CONNECTED", "BCQ_GATHER", "GRU", "RUN_MODEL", "ROPE"]
    x = graph.input(TensorSpec((1, 32)))
    for name in names:
        x = circle.add(graph, name, [x, x, x], TensorSpec((1, 32)), 1)
    weights, _ = ggml(circle.Q8_0, 1, 32)
    y = graph.add("FULLY_CONNECTED", [x, weights], TensorSpec((1, 1)))
    with pytest.raises(ValueError, match=".*".join([*names, "GPT_NEOX", "type ggml_q4_1"])):
        Session(write_circle(graph.returning(y), {weights: circle.Q4_1}))


def test_a_package_may_mix_formats(tmp_path):
    files = chain_files(model_types=["circle", "tflite"])
    files["double.tflite"] = one_op("RMS_NORM", TensorSpec((1, 4)), np.float32([1, 2, 3, 4]))
    actual = answer(write_folder(tmp_path, files), [[8, -8, 8, -8]])
    np.testing.assert_allclose(actual, [[2, -1, 4, -3]], rtol=1e-6)

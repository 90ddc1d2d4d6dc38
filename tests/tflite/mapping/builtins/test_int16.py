"""Sums and products of int16 equal the reference kernels' exactly, as deep networks need."""

import numpy as np
import pytest

from tests.support.tflite import (
    GraphWriter,
    check_model,
    check_op,
    constant,
    result,
    tensor,
    weights,
)

EXACT = {"steps": 0}
STEP = 1.37e-4
SAME = {"padding": "SAME", "stride_h": 1, "stride_w": 1}


def product(shape, bias="int64", axis=0, per_channel=True):
    """A filter and its bias, scaled so that few results saturate."""
    channels = shape[axis]
    unit = 1 / 127 / np.sqrt(np.prod(shape) / channels)
    scale = unit * (np.linspace(0.5, 1, channels) if per_channel else 0.9)
    taps = weights(shape, "int8", scale=scale, axis=axis)
    return [taps, bias and weights([channels], bias, -(10**6), 10**6, scale=STEP * scale)]


def image(*shape, scale=STEP):
    return tensor(shape, "int16", scale=scale)


@pytest.mark.parametrize(
    ("name", "shape", "axis", "bias"),
    [
        ("CONV_2D", (35, 3, 3, 32), 0, "int64"),
        ("CONV_2D", (35, 3, 3, 32), 0, "int32"),
        ("CONV_2D", (19, 1, 1, 32), 0, "int64"),
        ("CONV_2D", (6, 3, 2, 16), 0, "int64"),
        ("DEPTHWISE_CONV_2D", (1, 3, 3, 32), 3, "int64"),
        ("DEPTHWISE_CONV_2D", (1, 5, 5, 64), 3, "int64"),
    ],
)
def test_convolutions(name, shape, axis, bias):
    inputs = [image(2, 18, 17, 32), *product(shape, bias, axis)]
    options = SAME | {"fused_activation_function": "RELU_N1_TO_1" if bias == "int32" else "NONE"}
    check_op(name, inputs, result("int16", scale=STEP), check=EXACT, **options)


@pytest.mark.parametrize("bias", ["int64", "int32", None])
def test_transposed_convolution(bias):
    taps, biases = product((7, 3, 3, 6), bias)
    inputs = [constant([1, 18, 16, 7]), taps, image(1, 9, 8, 6), *[biases] * bool(bias)]
    options = SAME | {"stride_h": 2, "stride_w": 2}
    check_op("TRANSPOSE_CONV", inputs, result("int16", scale=STEP), check=EXACT, **options)


@pytest.mark.parametrize("bias", ["int64", "int32", None])
@pytest.mark.parametrize(("rows", "per_channel"), [(1, True), (40, True), (40, False)])
def test_dense(rows, per_channel, bias):
    inputs = [image(rows, 301), *product((70, 301), bias, per_channel=per_channel)]
    check_op("FULLY_CONNECTED", inputs, result("int16", scale=STEP), check=EXACT)


@pytest.mark.parametrize("adj_y", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
def test_matrix_products(batch, adj_y):
    inputs = [image(3, 21, 37), image(batch, 37, 37, scale=3.1e-5)]
    check_op("BATCH_MATMUL", inputs, result("int16", scale=7e-4), check=EXACT, adj_y=adj_y)


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("shapes", [((90, 67), (90, 67)), ((90, 1), (67,)), ((90, 67), (90, 1))])
@pytest.mark.parametrize("scales", [(STEP, 3.1e-5), (STEP, STEP), (2e-6, STEP)])
def test_arithmetic(name, shapes, scales):
    inputs = [image(*shape, scale=scale) for shape, scale in zip(shapes, scales, strict=True)]
    check_op(name, inputs, result("int16", scale=2 * STEP), check=EXACT)


@pytest.mark.parametrize(("name", "scale"), [("MEAN", STEP), ("MEAN", 3e-5), ("SUM", 1e-3)])
@pytest.mark.parametrize("axes", [[3], [1, 2]])
def test_totals(name, scale, axes):
    inputs = [image(5, 6, 7, 48), constant(axes)]
    check_op(name, inputs, result("int16", scale=scale), check=EXACT, keep_dims=True)


def test_a_deep_network_does_not_drift():
    g = GraphWriter()
    x = g.input(image(1, 8, 8, 16))
    for _ in range(12):
        y = g.add("CONV_2D", [x, *product((16, 3, 3, 16))], result("int16", scale=STEP), **SAME)
        x = g.add("ADD", [x, y], result("int16", scale=STEP))
    check_model(g.returning(x), **EXACT)

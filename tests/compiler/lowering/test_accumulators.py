"""Sums of 8-bit products that would not fit an int32."""

import numpy as np
import pytest

from nnapi_shim.devices import CpuDevice
from nnapi_shim.ops.schema.slots import F32, I32, S8, S8_CHANNEL, U8
from nnapi_shim.primitives.convolution import Convolution, MatMul
from tests.support.graphs import GraphBuilder, tensor_type

MOST, LEAST = 2**31 - 1, -(2**31)
# The shape of the filter, the axis of its two outputs, and the parameters.
FILTERS = {
    "CONV_2D": ((2, 1, 1, 2), 0, (1, 1, 1, 0)),
    "DEPTHWISE_CONV_2D": ((1, 1, 1, 2), 3, (1, 1, 1, 1, 0)),
    "TRANSPOSE_CONV_2D": ((2, 1, 1, 2), 0, (0, 0, 0, 0, 1, 1, 0, False)),
}


def is_in_integers(g, y):
    [node] = [node for node in g.canonical(y).nodes if isinstance(node.op, Convolution | MatMul)]
    return node.inputs[0].dtype == np.int8


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("supply", ["constant", "input"])
@pytest.mark.parametrize(("scale", "result"), [(1.0, [127, -128]), (2.0**-26, [32, -32])])
def test_a_bias_at_the_limit_does_not_wrap(name, supply, scale, result):
    shape, axis, parameters = FILTERS[name]
    g = GraphBuilder()
    x = g.input(S8, (1, 1, 2, 2), 1.0, value=[100, 100, -100, -100])
    weights = g.constant(S8_CHANNEL, shape, value=np.full(shape, 9), channels=(axis, [scale] * 2))
    bias = getattr(g, supply)(I32, (2,), value=[MOST, LEAST])
    y = g.op(name, x, weights, bias, *parameters)
    assert g.check(y)[0].ravel().tolist() == 2 * result
    assert is_in_integers(g, y)


@pytest.mark.parametrize("supply", ["constant", "input"])
@pytest.mark.parametrize(("depth", "bias", "result"), [(40000, 0, 155), (20000, MOST, 206)])
def test_a_sum_past_the_limit_is_made_in_floats(supply, depth, bias, result):
    """255 * 255 * 40000 / 2**24 is 155.03, and (255 * 255 * 20000 + 2**31) / 2**24 is 205.52."""
    g = GraphBuilder()
    x = g.input(U8, (1, depth), 1.0, value=np.full(depth, 255))
    weights = getattr(g, supply)(U8, (1, depth), 1.0, value=np.full(depth, 255))
    biases = getattr(g, supply)(I32, (1,), 1.0, value=[bias])
    y = g.op("FULLY_CONNECTED", x, weights, biases, 0, out=tensor_type(U8, None, 2.0**24))
    assert g.check(y, steps=1)[0].item() == result


def test_a_deep_layer_with_ordinary_weights_stays_in_integers():
    g = GraphBuilder()
    x, weights = g.input(S8, (1, 100_000), 1.0, -128), g.constant(S8, (2, 100_000), 1.0)
    y = g.op("FULLY_CONNECTED", x, weights, g.constant(I32, (2,), 1.0), 0)
    assert is_in_integers(g, y)


def test_a_deep_matrix_product_does_not_wrap():
    g, ones = GraphBuilder(), np.ones(40000)
    a, b = (g.input(S8, s, 1.0, -128, value=127 * ones) for s in ((1, 40000), (40000, 1)))
    y = g.op("BATCH_MATMUL", a, b, False, False, out=tensor_type(S8, None, 2.0**24, -128))
    assert g.check(y)[0].item() == 155 - 128


def test_a_deep_dynamic_range_layer_does_not_wrap():
    g, ones = GraphBuilder(), np.ones(140_000)
    x, weights = (
        g.input(F32, (1, 140_000), value=ones),
        g.constant(S8, (1, 140_000), 1.0, value=127 * ones),
    )
    y = g.op("FULLY_CONNECTED", x, weights, np.float32([0]), 0, extended=True)
    assert g.run(y, device=CpuDevice())[0].item() == pytest.approx(127 * 140_000, rel=1e-2)

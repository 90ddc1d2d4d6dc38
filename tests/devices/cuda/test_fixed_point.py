"""Int16 on the GPU has the CPU's bytes, which tests/tflite holds to TFLite's."""

import numpy as np
import pytest

from nnapi_shim.devices import CpuDevice
from nnapi_shim.ops.schema.slots import I64, S8_CHANNEL, S8_SYMM, S16
from tests.support import cuda
from tests.support.filters import NONE, RELU, SAME
from tests.support.graphs import GraphBuilder, tensor_type

STEP = 1.37e-4
RESULT = {"out": tensor_type(S16, None, STEP), "extended": True}


def check(g, *outputs, **settings):
    expected = g.run(*outputs, device=CpuDevice())
    for got, want in zip(cuda.run(g, *outputs, **settings), expected, strict=True):
        np.testing.assert_array_equal(got, want)
    return expected


def product(g, shape, axis=0):
    """A filter and its bias, scaled so that few results saturate."""
    channels = shape[axis]
    scales = np.linspace(0.5, 1, channels) / 127 / np.sqrt(np.prod(shape) / channels)
    bias = g.constant(I64, (channels,), value=g.rng.integers(-(10**6), 10**6, channels))
    return g.constant(S8_CHANNEL, shape, channels=(axis, scales.tolist())), bias


@pytest.mark.parametrize("shapes", [((9, 68), (9, 68)), ((9, 1), (67,))])
def test_arithmetic(shapes):
    g = GraphBuilder()
    a, b = g.input(S16, shapes[0], STEP), g.input(S16, shapes[1], 3.1e-5)
    cases = [(name, 2 * STEP, NONE) for name in ("ADD", "SUB", "MUL")]
    cases += [("ADD", 1e-30, NONE), ("MUL", 1e30, NONE), ("SUB", STEP, RELU)]
    results = (
        g.op(name, a, b, activation, out=tensor_type(S16, None, scale), extended=True)
        for name, scale, activation in cases
    )
    check(g, *results)


def test_a_residual_block_rounds_and_adds_in_the_kernel_of_its_last_product():
    g = GraphBuilder()
    x = g.input(S16, (1, 7, 6, 16), STEP)
    y = g.op("CONV_2D", x, *product(g, (16, 3, 3, 16)), SAME, 1, 1, RELU, **RESULT)
    y = g.op("ADD", x, y, NONE, **RESULT)
    assert cuda.launches(g, y) == ["split_bytes", "gemm", "gemm"]
    (result,) = check(g, y, relaxed=True)
    assert np.mean(abs(result.astype(int)) < 2**15 - 1) > 0.5


@pytest.mark.parametrize("channels", [5, 32])
def test_depthwise_and_transposed_convolutions(channels):
    g = GraphBuilder()
    x = g.input(S16, (1, 7, 5, channels), STEP)
    taps = product(g, (1, 3, 3, channels), axis=3)
    depthwise = g.op("DEPTHWISE_CONV_2D", x, *taps, SAME, 1, 1, 1, NONE, **RESULT)
    taps, shape = product(g, (8, 3, 3, channels)), [1, 14, 10, 8]
    check(
        g, depthwise, g.op("TRANSPOSE_CONV_2D", x, *taps, shape, SAME, 2, 2, NONE, False, **RESULT)
    )


@pytest.mark.parametrize("rows", [1, 45])
def test_dense_layers_whose_sums_pass_int32(rows):
    g, depth = GraphBuilder(), 1100
    x = g.input(S16, (rows, depth), 1.0, value=g.rng.integers(30000, 2**15, (rows, depth)))
    weights = g.constant(S8_SYMM, (5, depth), 1.0, value=g.rng.integers(-128, -99, (5, depth)))
    bias = g.constant(I64, (5,), value=np.arange(5) << 22)
    out = tensor_type(S16, None, 200.0 * depth)
    check(g, g.op("FULLY_CONNECTED", x, weights, bias, NONE, out=out, extended=True))


@pytest.mark.parametrize("transpose_b", [False, True])
def test_matrix_products(transpose_b):
    g = GraphBuilder()
    a, b = g.input(S16, (3, 21, 40), STEP), g.input(S16, (3, 40, 40), 3e-5)
    out = tensor_type(S16, None, 7e-4)
    check(g, g.op("BATCH_MATMUL", a, b, False, transpose_b, out=out, extended=True))


def test_totals():
    g = GraphBuilder()
    x = g.input(S16, (5, 6, 7, 48), STEP)
    total = g.op("REDUCE_SUM", x, [3], True, out=tensor_type(S16, None, 1e-3), extended=True)
    check(g, total, g.op("MEAN", x, [1, 2], 1, **RESULT))

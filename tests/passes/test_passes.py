import numpy as np
import pytest

from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.ops.schema.slots import F32, I32, S8, U8
from tests.support.graphs import GraphBuilder, tensor_type

VALID = 2
SPATIAL = [[0, 0], [1, 2], [2, 0], [0, 0]]


def kinds(g, *outputs):
    return [type(node.op).__name__ for node in g.canonical(*outputs).nodes]


def convolve(g, x, channels=3, activation=0):
    weights, bias = g.constant(F32, (4, 3, 3, channels)), g.constant(F32, (4,))
    return g.op("CONV_2D", x, weights, bias, VALID, 2, 1, activation)


def max_pool(g, x):
    return g.op("MAX_POOL_2D", x, VALID, 2, 2, 3, 3, 0)


def test_clips_join_the_clamp_of_their_producer():
    g = GraphBuilder()
    y = g.op("RELU6", g.op("RELU1", convolve(g, g.input(F32, (1, 7, 7, 3)))))
    (node,) = g.canonical(y).nodes
    assert (node.op.clamp, node.origin.numbers) == (Clamp(0, 1), [0, 1, 2])
    g.check(y)


def test_a_clip_reaches_a_quantized_dense_layer():
    g = GraphBuilder()
    operands = (
        g.input(S8, (3, 20), 0.1, 3),
        g.constant(S8, (9, 20), 0.01),
        g.constant(I32, (9,), 0.001),
    )
    y = g.op("RELU6", g.op("FULLY_CONNECTED", *operands, 0, out=tensor_type(S8, None, 0.3, -5)))
    assert kinds(g, y) == ["MatMul"]
    g.check(y)


def test_a_clip_stays_when_the_unclipped_result_is_needed_too():
    g = GraphBuilder()
    y = convolve(g, g.input(F32, (1, 7, 7, 3)))
    outputs = y, g.op("RELU", y)
    assert kinds(g, *outputs) == ["Conv", "Clip"]
    g.check(*outputs)


def test_reshapes_that_cancel_disappear():
    g = GraphBuilder()
    y = g.op("ABS", g.op("RESHAPE", g.op("RESHAPE", g.input(F32, (2, 6)), [12]), [2, 6]))
    assert kinds(g, y) == ["Unary"]
    g.check(y)


def test_spatial_padding_joins_a_convolution():
    g = GraphBuilder()
    y = convolve(g, g.op("PAD", g.input(F32, (2, 6, 7, 3)), np.int32(SPATIAL)))
    assert kinds(g, y) == ["Conv"]
    g.check(y)


@pytest.mark.parametrize(("margins", "fill"), [(SPATIAL, 0.5), ([*SPATIAL[:3], [0, 1]], 0.0)])
def test_other_padding_stays(margins, fill):
    g = GraphBuilder()
    padded = g.op("PAD_V2", g.input(F32, (1, 6, 7, 3)), np.int32(margins), fill)
    y = convolve(g, padded, channels=3 + margins[3][1])
    assert kinds(g, y) == ["Pad", "Conv"]
    g.check(y)


@pytest.mark.parametrize(("activation", "expected"), [(1, ["Pool"]), (0, ["Pad", "Pool"])])
def test_padding_joins_a_max_pool_only_if_zeros_cannot_win(activation, expected):
    g = GraphBuilder()
    x = convolve(g, g.input(F32, (1, 12, 15, 3)), activation=activation)
    y = max_pool(g, g.op("PAD", x, np.int32(SPATIAL)))
    assert kinds(g, y) == ["Conv", *expected]
    g.check(y)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_constant_matrix_makes_a_dense_layer_that_keeps_leading_axes(transposed):
    g = GraphBuilder()
    x = g.input(F32, (2, 3, 7, 5) if transposed else (2, 3, 5, 7))
    y = g.op("BATCH_MATMUL", x, g.constant(F32, (7, 9)), transposed, False, extended=True)
    y = g.op("RELU", y)
    assert kinds(g, y) == ["StridedCopy"] * transposed + ["MatMul"]
    g.check(y)


def test_a_clip_joins_a_batched_product():
    g = GraphBuilder()
    a, b = g.input(F32, (3, 5, 7)), g.input(F32, (3, 9, 7))
    y = g.op("TRANSPOSE", g.op("RELU", g.op("BATCH_MATMUL", a, b, False, True)), [1, 0, 2])
    assert kinds(g, y) == ["MatMul", "StridedCopy"]
    g.check(y)


def test_a_clip_stays_after_a_product_of_int32():
    g = GraphBuilder()
    y = g.op("BATCH_MATMUL", g.input(I32, (2, 5, 3)), g.input(I32, (2, 3, 4)), False, False)
    y = g.op("CAST", y, out=tensor_type(U8, None, 1.0))
    assert kinds(g, y)[:2] == ["MatMul", "Clip"]
    g.check(y)

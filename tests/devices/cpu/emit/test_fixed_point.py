"""The int16 kernels on every instruction set. tests/tflite holds them to TFLite's very bytes."""

import numpy as np
import pytest

from nnapi_shim.ops.schema.slots import I64, S8_SYMM, S16
from tests.support.graphs import ISAS, GraphBuilder, tensor_type

NONE = 0


def check(g, y):
    g.check(y, steps=1)
    assert len({g.run_guarded(y, isa=isa)[0].tobytes() for isa in ISAS}) == 1


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("shapes", [((9, 67), (9, 67)), ((9, 1), (67,)), ((9, 67), (9, 1))])
@pytest.mark.parametrize("scale", [1e-30, 2e-4, 1e30])
def test_arithmetic(name, shapes, scale):
    g = GraphBuilder()
    a, b = g.input(S16, shapes[0], 2**-13), g.input(S16, shapes[1], 2**-15)
    check(g, g.op(name, a, b, NONE, out=tensor_type(S16, None, scale), extended=True))


@pytest.mark.parametrize("rows", [1, 45])
@pytest.mark.parametrize("depth", [67, 1100, 33100])
def test_dense_layers_whose_sums_pass_int32(rows, depth):
    g = GraphBuilder()
    x = g.input(S16, (rows, depth), 1.0, value=g.rng.integers(30000, 2**15, (rows, depth)))
    weights = g.constant(S8_SYMM, (5, depth), 1.0, value=g.rng.integers(-128, -99, (5, depth)))
    bias = g.constant(I64, (5,), value=np.arange(5) << 22)
    out = tensor_type(S16, None, 200.0 * depth)
    g.check(g.op("FULLY_CONNECTED", x, weights, bias, NONE, out=out, extended=True), steps=1)


@pytest.mark.parametrize("transpose_b", [False, True])
def test_matrix_products(transpose_b):
    g = GraphBuilder()
    a, b = g.input(S16, (3, 21, 70), 1e-4), g.input(S16, (3, 70, 70), 3e-5)
    out = tensor_type(S16, None, 7e-4)
    check(g, g.op("BATCH_MATMUL", a, b, False, transpose_b, out=out, extended=True))

import itertools

import numpy as np
import pytest

from nnapi_shim.devices.cpu import passes
from nnapi_shim.ops.schema.slots import F32
from nnapi_shim.primitives.storage import Reshape
from tests.support.graphs import GraphBuilder

NONE, RELU = 0, 1
ORDERS = list(itertools.permutations(range(3)))


def primitives(g, y):
    nodes = passes.fuse(g.canonical(y)).nodes
    return [type(node.op).__name__ for node in nodes if not isinstance(node.op, Reshape)]


def attention(g, batch, length, heads, depth):
    """Its scores are clamped, so it makes no Attention."""

    def swap(x):
        return g.op("TRANSPOSE", x, [0, 2, 1, 3])

    q, k, v = (swap(g.input(F32, (batch, length, heads, depth))) for _ in range(3))
    scores = g.op("RELU", g.op("BATCH_MATMUL", q, k, False, True))
    scores = g.op("MUL", scores, np.float32([0.3]), NONE)
    return swap(g.op("BATCH_MATMUL", g.op("SOFTMAX", scores, 1.0), v, False, False))


@pytest.mark.parametrize("sizes", [(13, 3, 21), (70, 2, 64), (5, 4, 1), (2, 2, 2)])
def test_heads_are_read_and_written_where_they_lie(sizes):
    g = GraphBuilder()
    y = attention(g, 1, *sizes)
    assert primitives(g, y) == ["StridedMatMul", "Region", "StridedMatMul"]
    g.check(y)


def test_a_batch_of_heads_has_no_single_stride_and_is_still_copied():
    g = GraphBuilder()
    y = attention(g, 2, 7, 3, 5)
    assert primitives(g, y).count("StridedCopy") == 4
    g.check(y)


@pytest.mark.parametrize("shape", [(5, 5, 5), (1, 6, 6), (3, 1, 9), (4, 7, 1)])
@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_any_transposition_of_the_operands_and_the_result(order, transpose_b, shape):
    g = GraphBuilder()
    count, _, depth = shape

    def transposed(wanted):
        stored = [wanted[axis] for axis in np.argsort(order)]
        return g.op("TRANSPOSE", g.input(F32, stored), list(order))

    b = transposed((count, 5, depth) if transpose_b else (count, depth, 5))
    product = g.op("BATCH_MATMUL", transposed(shape), b, False, transpose_b)
    g.check(g.op("TRANSPOSE", product, list(order)))


@pytest.mark.parametrize(("step", "copies"), [(1, 0), (2, 1), (-1, 2)])
def test_slices_are_read_in_place_where_the_kernels_can(step, copies):
    g = GraphBuilder()

    def part(begin):
        end = [3, 10, begin + 6 * step]
        x = g.input(F32, (3, 10, 30))
        return g.op("STRIDED_SLICE", x, [1, 2, begin], end, [1, 1, step], 0, 0, 0)

    y = g.op("BATCH_MATMUL", part(7), part(11), False, True)
    assert primitives(g, y).count("StridedCopy") == copies
    g.check(y)


@pytest.mark.parametrize(
    ("factor", "activation", "is_fused"),
    [
        ([2], NONE, True),
        ([-2], NONE, False),
        ([0], NONE, False),
        ([2], RELU, False),
        ([1, 2, 3], NONE, False),
    ],
)
def test_only_one_positive_factor_joins_a_softmax(factor, activation, is_fused):
    g = GraphBuilder()
    scaled = g.op("MUL", np.float32(factor), g.input(F32, (2, 4, 3)), activation)
    y = g.op("SOFTMAX", scaled, 1.5)
    assert primitives(g, y) == ["Softmax" if is_fused else "Region"]
    g.check(y)

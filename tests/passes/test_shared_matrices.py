import itertools

import numpy as np
import pytest

from nnapi_shim.ops.schema.slots import F32, S8
from nnapi_shim.primitives.convolution import MatMul
from tests.support.graphs import GraphBuilder, tensor_type
from tests.support.tflite import GraphWriter, check_model, constant, result, tensor

NONE = 0


def matrix_counts(g, *outputs):
    nodes = g.canonical(*outputs).nodes
    return [node.inputs[1].shape[0] for node in nodes if isinstance(node.op, MatMul)]


def for_each_head(g, cache, times):
    batch, length, groups, depth = cache.shape
    x = g.op("RESHAPE", cache, [batch, length, groups, 1, depth], extended=True)
    x = g.op("BROADCAST_TO", x, [batch, length, groups, times, depth])
    return g.op("RESHAPE", x, [batch, length, groups * times, depth], extended=True)


@pytest.mark.parametrize(("batch", "groups", "rows"), [(1, 2, 1), (1, 1, 5), (2, 3, 4)])
def test_grouped_query_attention_copies_no_keys_or_values(batch, groups, rows):
    g = GraphBuilder()
    q = g.input(F32, (batch, 4 * groups, rows, 6))
    k, v = (for_each_head(g, g.input(F32, (batch, 19, groups, 6)), 4) for _ in range(2))
    k = g.op("TRANSPOSE", g.op("MUL", np.float32([0.3]), k, NONE), [0, 2, 3, 1])
    scores = g.op("SOFTMAX", g.op("BATCH_MATMUL", q, k, False, False), 1.0)
    y = g.op("BATCH_MATMUL", scores, g.op("TRANSPOSE", v, [0, 2, 1, 3]), False, False)
    assert matrix_counts(g, y) == [batch * groups] * 2
    g.check(y)


@pytest.mark.parametrize(("batch", "count"), [((3, 1), 3), ((1, 4), 12)])
def test_a_product_broadcasts_its_last_batch_axis_for_nothing(batch, count):
    g = GraphBuilder()
    a, b = g.input(S8, (3, 4, 5, 6), 0.01, 3), g.input(S8, (*batch, 7, 6), 0.02, -9)
    y = g.op("BATCH_MATMUL", a, b, False, True, out=tensor_type(S8, None, 0.1), extended=True)
    assert matrix_counts(g, y) == [count]
    g.check(y, steps=1)


def test_the_copies_may_have_other_readers():
    g = GraphBuilder()
    b = g.op("TRANSPOSE", for_each_head(g, g.input(F32, (1, 5, 2, 5)), 3), [0, 2, 1, 3])
    products = [g.op("BATCH_MATMUL", a, b, False, True) for a in (b, g.input(F32, (1, 6, 2, 5)))]
    assert matrix_counts(g, *products, b) == [2, 2]
    g.check(*products, b)


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("shape", [(4, 4, 4), (2, 8, 4), (8, 2, 4), (16, 2, 2)])
def test_copies_along_any_axis_in_any_order(axis, shape):
    g, products = GraphBuilder(), []
    sizes = [4, 2, 2, 4]
    x = g.input(F32, [1 if each == axis else size for each, size in enumerate(sizes)])
    x = g.op("RESHAPE", g.op("BROADCAST_TO", x, sizes), list(shape))
    for order in itertools.permutations(range(3)):
        a = g.input(F32, (shape[order[0]], 3, shape[order[1]]))
        products.append(g.op("BATCH_MATMUL", a, g.op("TRANSPOSE", x, list(order)), False, False))
    g.check(*products)


def test_through_the_delegate():
    g = GraphWriter()
    q, k = g.input(tensor((1, 6, 2, 8))), g.input(tensor((1, 2, 1, 9, 8)))
    k = g.add("BROADCAST_TO", [k, constant([1, 2, 3, 9, 8])], result())
    k = g.add("RESHAPE", [k, constant([1, 6, 9, 8])], result())
    check_model(g.returning(g.add("BATCH_MATMUL", [q, k], result(), adj_y=True)))

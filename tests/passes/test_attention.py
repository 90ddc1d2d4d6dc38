"""The layouts that converters write. `check` holds each to the spelled-out graph."""

import numpy as np
import pytest

from nnapi_shim.ops.schema.slots import BOOL8, F32
from tests.support.attention import attend, check, floats, product, raised, softmax
from tests.support.control import composite
from tests.support.graphs import GraphBuilder

KEYS, DEPTH, HEADS_FIRST = 70, 8, [0, 2, 1, 3]
few_and_many = pytest.mark.parametrize("queries", [1, 9])


def assert_is_one_node(g, y):
    assert raised(g, y) == ["Attention"]
    check(g, y)


def causal(g, queries):
    hidden = np.where(np.tri(queries, KEYS, 20), 0, -np.inf)
    return g.input(F32, (1, 1, queries, KEYS), value=hidden)


def capped(g, scores):
    return floats(g, "MUL", floats(g, "TANH", floats(g, "DIV", scores, 3.0)), 3.0)


@few_and_many
@pytest.mark.parametrize("cap", [False, True])
def test_the_composite_of_litert_torch(queries, cap):
    def body(g, q, k, v, mask):
        def for_each_head(cache):
            x = floats(
                g, "RESHAPE", floats(g, "TRANSPOSE", cache, HEADS_FIRST), [1, 2, 1, KEYS, -1]
            )
            x = floats(g, "BROADCAST_TO", x, [1, 2, 3, KEYS, DEPTH])
            return floats(g, "RESHAPE", x, [1, 6, KEYS, DEPTH])

        q = floats(g, "TRANSPOSE", floats(g, "MUL", q, 0.6), HEADS_FIRST)
        k = floats(g, "TRANSPOSE", floats(g, "MUL", for_each_head(k), 0.6), [0, 1, 3, 2])
        scores = capped(g, product(g, q, k)) if cap else product(g, q, k)
        y = product(g, softmax(g, floats(g, "ADD", scores, mask)), for_each_head(v))
        return [floats(g, "TRANSPOSE", y, HEADS_FIRST)]

    g = GraphBuilder()
    q, k, v = (g.input(F32, (1, *shape, DEPTH)) for shape in [(queries, 6), (KEYS, 2), (KEYS, 2)])
    name, attributes = "odml.scaled_dot_product_attention", {"scale": 0.36}
    assert_is_one_node(g, composite(g, name, attributes, body, q, k, v, causal(g, queries)))


@few_and_many
@pytest.mark.parametrize("repeats_the_mask", [False, True], ids=["layers", "export_hf"])
def test_a_transposed_cache(queries, repeats_the_mask):
    g = GraphBuilder()
    q = floats(g, "MUL", g.input(F32, (1, 6, queries, DEPTH)), 0.3)
    q, mask = floats(g, "RESHAPE", q, [1, 2, -1, DEPTH]), causal(g, queries)
    scores = product(g, q, g.input(F32, (1, 2, KEYS, DEPTH)), True)
    if repeats_the_mask:
        scores = floats(g, "ADD", scores, floats(g, "CONCATENATION", mask, mask, mask, 2))
    else:
        scores = floats(g, "ADD", floats(g, "RESHAPE", scores, [2, 3, queries, KEYS]), mask)
    weights = softmax(g, floats(g, "RESHAPE", scores, [1, 2, -1, KEYS]))
    y = product(g, weights, g.input(F32, (1, 2, DEPTH, KEYS)), True)
    y = floats(g, "RESHAPE", y, [1, 6, queries, DEPTH])
    assert_is_one_node(g, floats(g, "TRANSPOSE", y, HEADS_FIRST))


def test_a_vit_with_one_projection_for_all_three():
    g = GraphBuilder()
    qkv = floats(g, "TRANSPOSE", g.input(F32, (2, 20, 3, 4, DEPTH)), [2, 0, 3, 1, 4])
    parts = (floats(g, "SLICE", qkv, [i, 0, 0, 0, 0], [1, -1, -1, -1, -1]) for i in range(3))
    q, k, v = (floats(g, "RESHAPE", x, [2, 4, 20, DEPTH]) for x in parts)
    y = attend(g, q, k, v, lambda scores: floats(g, "DIV", scores, 3.0))
    assert_is_one_node(g, floats(g, "TRANSPOSE", y, HEADS_FIRST))


@few_and_many
def test_keras_multiplies_keys_by_queries(queries):
    g = GraphBuilder()
    q, k, v = (g.input(F32, (2, length, 3, DEPTH)) for length in (queries, KEYS, KEYS))
    k, v = (floats(g, "TRANSPOSE", x, HEADS_FIRST) for x in (k, v))
    scores = product(g, k, floats(g, "TRANSPOSE", q, [0, 2, 3, 1]))
    scores = floats(g, "TRANSPOSE", scores, [0, 1, 3, 2])
    scores = floats(g, "SELECT", g.input(BOOL8, (2, 1, queries, KEYS)), scores, -1e9)
    assert_is_one_node(g, floats(g, "TRANSPOSE", product(g, softmax(g, scores), v), HEADS_FIRST))


@pytest.mark.parametrize("pixels", [5, 21])
def test_an_image_with_its_channels_first(pixels):
    g = GraphBuilder()
    q, k, v = (g.input(F32, (2, DEPTH, pixels)) for _ in range(3))
    scores = floats(g, "BATCH_MATMUL", q, k, True, False)
    assert_is_one_node(g, product(g, v, softmax(g, scores, 0.5), True))


def test_windows_with_a_bias_and_a_mask_that_is_then_scaled():
    g = GraphBuilder()
    bias, hidden = g.constant(F32, (3, 16, 16)), g.input(BOOL8, (4, 1, 16, 16))

    def adjust(scores):
        scores = floats(g, "SELECT", hidden, -100.0, floats(g, "ADD", bias, scores))
        return floats(g, "MUL", scores, 0.7)

    assert_is_one_node(g, attend(g, *(g.input(F32, (4, 3, 16, DEPTH)) for _ in range(3)), adjust))


def test_one_attention_may_read_the_moved_result_of_another():
    g = GraphBuilder()
    x = g.input(F32, (1, 5, 14, DEPTH))
    for _ in range(2):
        x = floats(g, "TRANSPOSE", attend(g, x, x, x), HEADS_FIRST)
    assert raised(g, x) == ["Attention"] * 2
    check(g, x, count=2)


def test_only_one_of_two_summed_products_is_taken_in():
    g = GraphBuilder()
    x = g.input(F32, (2, 14, DEPTH))
    y = attend(g, x, x, x, lambda scores: floats(g, "ADD", scores, product(g, x, x, True)))
    assert raised(g, y) == ["MatMul", "Attention"]
    check(g, y)


def test_what_only_looks_like_attention_is_left_alone():
    g = GraphBuilder()
    x, bias = g.input(F32, (2, 6, 6)), g.input(F32, (6,))

    def scores():
        return product(g, x, x, True)

    def biased(y):
        return floats(g, "ADD", y, bias)

    shown = softmax(g, scores())
    weights = [
        shown,
        floats(g, "TRANSPOSE", softmax(g, scores()), [0, 2, 1]),
        floats(g, "RESHAPE", softmax(g, floats(g, "RESHAPE", scores(), [6, 12])), [2, 6, 6]),
        g.op("LOG_SOFTMAX", scores(), 1.0, -1),
        softmax(g, floats(g, "TANH", biased(scores()))),
        softmax(g, floats(g, "MUL", biased(scores()), -1.0)),
        softmax(g, biased(floats(g, "MUL", biased(scores()), 2.0))),
        softmax(g, biased(biased(biased(scores())))),
        softmax(g, floats(g, "SELECT", g.input(BOOL8, (6,)), scores(), 0.0)),
        softmax(g, floats(g, "RELU", scores())),
    ]
    check(g, shown, *(product(g, each, x) for each in weights), count=0)

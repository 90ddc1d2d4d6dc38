import math

import numpy as np
import pytest

from nnapi_shim import devices
from nnapi_shim.compiler import Options
from nnapi_shim.ops.schema.slots import F32, I32
from nnapi_shim.runtime import Compilation, Limits
from tests.support.graphs import GraphBuilder, omitted, tensor_type


def draw(logits, seeds, count):
    g = GraphBuilder()
    x = g.input(F32, np.shape(logits), value=logits)
    return g.run(g.op("RANDOM_MULTINOMIAL", x, count, seeds, out=tensor_type(I32)))[0]


def test_samples_follow_the_softmax_of_each_row():
    shares = np.array([[0.7, 0.2, 0.1], [0.05, 0.05, 0.9]])
    samples = draw(np.log(shares) + 30, [1, 2], 20000)
    counts = [np.bincount(row, minlength=3) / row.size for row in samples]
    np.testing.assert_allclose(counts, shares, atol=0.015)


def test_a_class_without_a_finite_logit_is_never_drawn():
    assert set(draw([[-math.inf, 0, math.nan, 0, -math.inf]], [0, 0], 500).flat) == {1, 3}


def test_the_seeds_decide_the_samples():
    first, again, other = (draw([[0] * 8], seeds, 50) for seeds in ([1, 2], [1, 2], [1, -2]))
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize("has_constant_logits", [False, True])
def test_seeds_of_zero_give_new_samples_on_every_run(has_constant_logits):
    g = GraphBuilder()
    logits = (g.constant if has_constant_logits else g.input)(F32, (1, 8), value=[0] * 8)
    drawn = g.op("RANDOM_MULTINOMIAL", logits, 50, [0, 0], out=tensor_type(I32))
    graph = g.graph(g.op("ADD", drawn, g.input(I32, (1,)), 0))
    compilation = Compilation(graph, devices.available(), Options())
    first, second = (compilation.run(list(g.feeds.values()), Limits())[0].tolist() for _ in "12")
    assert first != second


@pytest.mark.parametrize("form", [1, 2, 3])
def test_a_projection_without_weights_has_weights_of_one(form):
    g = GraphBuilder()
    seeds, x = g.constant(F32, (4, 6)), g.input(I32, (5, 2))
    without, with_ones = g.run(
        *(
            g.op("LSH_PROJECTION", seeds, x, weights, form, out=tensor_type(I32))
            for weights in (omitted(F32), np.ones(5, np.float32))
        )
    )
    assert without.any()
    assert without.tolist() == with_ones.tolist()


def test_a_projection_is_the_same_in_pieces(monkeypatch):
    g = GraphBuilder()
    seeds, x = g.constant(F32, (7, 5)), g.input(I32, (9, 20))
    y = g.op("LSH_PROJECTION", seeds, x, omitted(F32), 2, out=tensor_type(I32))
    [whole] = g.run(y)
    monkeypatch.setattr("nnapi_shim.ops.defs.randomized._BYTES_AT_ONCE", 2000)
    assert 0 < whole.sum() < whole.size
    assert g.run(y)[0].tolist() == whole.tolist()

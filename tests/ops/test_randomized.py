import math

import numpy as np

from nnapi_shim.ops.slots import F32, I32
from tests.support.graphs import GraphBuilder, tensor_type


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

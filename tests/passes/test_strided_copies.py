import numpy as np

from nnapi_shim._enums import Isa, PaddingCode
from nnapi_shim.ops.schema.slots import F32
from tests.support.graphs import GraphBuilder


def kinds(g, *outputs):
    return [type(node.op).__name__ for node in g.canonical(*outputs).nodes]


def test_the_transpositions_between_nchw_operations_cancel():
    g = GraphBuilder()
    x = g.input(F32, (2, 3, 8, 9))
    for _ in range(3):
        x = g.op("MAX_POOL_2D", x, PaddingCode.SAME, 1, 2, 2, 2, 0, True)
    assert kinds(g, x) == ["StridedCopy", "Pool", "Pool", "Pool", "StridedCopy"]
    g.check(x)


def test_a_slice_of_a_transposition_is_one_copy():
    g = GraphBuilder()
    y = g.op("TRANSPOSE", g.input(F32, (4, 5, 6)), [2, 0, 1])
    y = g.op("STRIDED_SLICE", y, [5, 1, 0], [0, 3, 5], [-2, 1, 3], 0, 0, 0)
    assert kinds(g, y) == ["StridedCopy"]
    g.check(y)


def test_a_slice_within_one_of_two_merged_axes_is_one_copy():
    g = GraphBuilder()
    y = g.op("RESHAPE", g.op("TRANSPOSE", g.input(F32, (4, 5, 6)), [2, 1, 0]), [30, 4])
    inside, across = (g.op("SLICE", y, [first, 0], [3, 4]) for first in (6, 8))
    assert kinds(g, inside) == ["StridedCopy"]
    assert kinds(g, across) == ["StridedCopy", "Reshape", "StridedCopy"]
    g.check(inside, across)


def _random_step(g, x, like):
    """Applies one random move to a tensor and to an array of its shape."""
    choice, rank = g.rng.integers(4), like.ndim
    if choice == 0:
        order = g.rng.permutation(rank).tolist()
        return g.op("TRANSPOSE", x, order), like.transpose(order)
    if choice == 1:
        shape = g.rng.permutation(like.shape).tolist()
        return g.op("RESHAPE", x, shape), like.reshape(shape)
    if choice == 2:
        multiples = g.rng.integers(1, 3, rank).tolist()
        return g.op("TILE", x, multiples), np.tile(like, multiples)
    begins, steps = g.rng.integers(like.shape).tolist(), g.rng.choice([-2, -1, 1, 2], rank).tolist()
    y = g.op("STRIDED_SLICE", x, begins, begins, steps, 0, 7, 0)
    return y, like[tuple(slice(b, None, s) for b, s in zip(begins, steps, strict=True))]


def test_random_chains():
    g = GraphBuilder()
    source = g.input(F32, (4, 6, 8))
    outputs, expected = [], []
    for _ in range(150):
        x, like = source, g.feeds[source].array
        for _ in range(4):
            x, like = _random_step(g, x, like)
        outputs.append(x)
        expected.append(like)
    g.check_passes(outputs, expected, 0, 0, 0, max_elements=np.inf)
    for got, want in zip(g.run_guarded(*outputs, isa=Isa.PORTABLE), expected, strict=True):
        np.testing.assert_array_equal(got, want)

"""The kernels for few queries and for many. tests/kernels_c/test_registry.py walks their sizes."""

import itertools

import numpy as np
import pytest

from nnapi_shim._enums import AttentionSize, Space
from nnapi_shim.devices import CpuDevice
from nnapi_shim.ops.schema.slots import F32
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffer_assignment import assign_buffers
from tests.support.attention import attend, check, floats, hiding, operands
from tests.support.graphs import ISAS, GraphBuilder

BLOCK, LOWEST = AttentionSize.BLOCK, float(np.finfo(np.float32).min)
both_kernels = pytest.mark.parametrize("queries", [3, 37])


@pytest.mark.parametrize(
    ("queries", "keys", "depth"),
    [(200, 1025, 7), (12, 300, 64), (13, 49, 2), (1, 1, 1), (900, 1, 3)],
)
def test_sizes(queries, keys, depth):
    g = GraphBuilder()
    check(g, attend(g, *operands(g, queries, keys, depth)))


@both_kernels
@pytest.mark.parametrize("is_boolean", [False, True])
@pytest.mark.parametrize("spans", ["", "k", "q", "qk", "h", "bk", "bhqk"])
def test_a_mask_of_any_shape(queries, spans, is_boolean):
    g, sizes = GraphBuilder(), {"b": 2, "h": 3, "q": queries, "k": 70}
    visible = g.rng.random([size if axis in spans else 1 for axis, size in sizes.items()]) < 0.7
    adjust = hiding(g, visible, -2.0, is_boolean)
    check(g, attend(g, *operands(g, queries, 70, heads=(2, 3)), adjust))


@pytest.mark.parametrize("is_boolean", [False, True])
@pytest.mark.parametrize("odd_one", [(0, 0), (15, 63), (36, 69)])
def test_a_mask_whose_rows_differ_in_one_place(odd_one, is_boolean):
    g, visible = GraphBuilder(), np.tile(np.arange(70) % 3 > 0, (37, 1))
    visible[odd_one] ^= True
    check(g, attend(g, *operands(g, 37, 70), hiding(g, visible, -1e9, is_boolean)))


@both_kernels
@pytest.mark.parametrize("is_boolean", [False, True])
@pytest.mark.parametrize("fill", [-np.inf, LOWEST, -1e9, -1e4])
def test_a_window_of_keys_and_a_row_that_sees_none(queries, fill, is_boolean):
    g, keys = GraphBuilder(), np.arange(4 * BLOCK)
    visible = (keys >= BLOCK + 3) & (keys <= 2 * BLOCK - 2 + np.arange(queries)[:, None])
    visible[1] = False
    # Next to 1e4 a float32 is a multiple of 1e-3.
    atol = 1e-4 if fill == -1e4 and not is_boolean else 1e-5
    y = attend(g, *operands(g, queries, keys.size), hiding(g, visible, fill, is_boolean))
    assert np.isnan(check(g, y, atol=atol)[0][:, 1]).all() == (fill == -np.inf)


@both_kernels
@pytest.mark.parametrize(
    ("fill", "is_boolean"),
    [*itertools.product([-np.inf, LOWEST, -1e9], [False, True]), (-1e4, True)],
)
def test_hidden_blocks_are_not_read(queries, fill, is_boolean):
    g, blocks = GraphBuilder(), np.arange(5 * BLOCK) // BLOCK
    q, k, v = operands(g, queries, blocks.size)
    y = attend(g, q, k, v, hiding(g, blocks % 2 == 1, fill, is_boolean))
    (want,) = g.run(y)
    for cache in (k, v):
        g.feeds[cache].array[:, blocks % 2 == 0] = np.nan
    for isa in ISAS:
        np.testing.assert_allclose(g.run_guarded(y, isa=isa)[0], want, atol=1e-5)


@both_kernels
def test_a_score_can_outweigh_a_mild_mask(queries):
    g = GraphBuilder()
    q, k, v = operands(g, queries, 2 * BLOCK)
    g.feeds[q].array[..., 0], g.feeds[k].array[:, -1, 0] = 1, 2e4
    (y,) = check(g, attend(g, q, k, v, hiding(g, np.arange(2 * BLOCK) < 9, -1e4)))
    np.testing.assert_array_equal(y[:, 0], g.feeds[v].array[:, -1])


@both_kernels
@pytest.mark.parametrize("score", [-60, -298, -400])
def test_a_mild_fill_counts_beside_scores_as_low(queries, score):
    g, seen = GraphBuilder(), np.arange(2 * BLOCK) < 9
    q, k, v = operands(g, queries, seen.size)
    g.feeds[q].array[..., 0], g.feeds[k].array[..., 0] = 1, score
    check(g, attend(g, q, k, v, hiding(g, seen, -300.0, is_boolean=True)), atol=5e-5)


@both_kernels
def test_a_later_mask_can_uncover_what_an_earlier_one_hid(queries):
    g, seen = GraphBuilder(), np.arange(2 * BLOCK) < BLOCK
    first, second = hiding(g, seen, -np.inf), hiding(g, seen, -1.0, is_boolean=True)
    check(g, attend(g, *operands(g, queries, seen.size), lambda scores: second(first(scores))))


@both_kernels
@pytest.mark.parametrize("fills", [(-1e9, 1e9), (1e9, -1e9), (LOWEST, -LOWEST)])
def test_two_masks_can_cancel(queries, fills):
    g, seen = GraphBuilder(), np.arange(2 * BLOCK) < BLOCK
    first, second = (hiding(g, seen, fill) for fill in fills)
    check(g, attend(g, *operands(g, queries, seen.size), lambda scores: second(first(scores))))


@both_kernels
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("operand", range(4))
def test_a_value_that_is_not_finite_spreads_as_it_does_spelled_out(queries, operand, value):
    g = GraphBuilder()
    inputs = [*operands(g, queries, 2 * BLOCK + 5), g.input(F32, (2, queries, 2 * BLOCK + 5))]
    g.feeds[inputs[operand]].array[0, -2, -1] = value
    (y,) = check(g, attend(g, *inputs[:3], lambda scores: floats(g, "ADD", scores, inputs[3])))
    assert np.isfinite(y[1]).all()


@both_kernels
def test_scores_that_rise_or_fall_by_more_than_exp_can_hold(queries):
    g = GraphBuilder()
    ramps = g.input(F32, (2, 1, 300), value=np.arange(300) * np.array([[2], [-2]]))
    y = attend(g, *operands(g, queries, 300), lambda scores: floats(g, "ADD", scores, ramps))
    check(g, y, atol=5e-5)  # Next to 600 a float32 is a multiple of 6e-5.


def test_memory_does_not_grow_with_the_length_of_a_sequence():
    g = GraphBuilder()
    graph = g.canonical(attend(g, *operands(g, 4096, 4096, heads=(8,))))
    sizes = assign_buffers(CpuDevice().schedule(graph, 1, Algorithms({})).steps).sizes
    assert sizes[Space.ARENA] + sizes[Space.SCRATCH] < 1 << 16  # The scores would take 512 MB.

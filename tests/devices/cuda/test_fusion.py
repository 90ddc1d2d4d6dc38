"""Which producers share a launch, and that sharing changes no result."""

import numpy as np
import pytest

from nnapi_shim.ops.schema.slots import F32, I32, S8, U8
from tests.support import cuda
from tests.support.graphs import GraphBuilder, tensor_type


def pooled(g, x):
    return g.op("MAX_POOL_2D", x, 2, 2, 2, 2, 2, 0)


def check(g, *outputs, launches, **tolerances):
    assert cuda.launches(g, *outputs) == launches
    cuda.check(g, *outputs, **tolerances)


def test_a_chain_with_branches_is_one_launch():
    g = GraphBuilder()
    x = g.op("TRANSPOSE", g.op("ADD", g.input(F32, (40, 12)), g.constant(F32, (12,)), 0), [1, 0])
    swish = g.op("MUL", x, g.op("LOGISTIC", x), 0)
    check(g, g.op("SUB", swish, g.op("EXP", g.input(F32, (12, 1))), 0), launches=["map"])


def test_a_kernel_takes_what_comes_before_and_after_it():
    g = GraphBuilder()
    x = pooled(g, g.op("TRANSPOSE", g.input(F32, (1, 8, 10, 6)), [0, 2, 3, 1]))
    narrow = g.op("PAD", g.input(F32, (1, 5, 3, 4)), [[0, 0]] * 3 + [[0, 4]])
    check(g, g.op("TANH", g.op("ADD", x, narrow, 1)), launches=["pool"])


def test_a_quantised_softmax_is_one_launch():
    g = GraphBuilder()
    y = g.op("SOFTMAX", g.input(U8, (1, 1001), 0.1, 99), 1.0, out=tensor_type(U8, None, 2**-8))
    check(g, y, launches=["softmax"], steps=1)


def test_two_kernels_that_meet_in_a_sum_stay_two():
    g = GraphBuilder()
    a, b = (pooled(g, g.input(S8, (1, 4, 4, 3), 0.1, 2)) for _ in range(2))
    check(g, g.op("ADD", a, b, 0), launches=["pool", "pool"], steps=1)


def test_what_is_an_output_or_is_read_at_two_places_is_stored():
    g = GraphBuilder()
    x = g.op("EXP", g.input(F32, (9, 9)))
    y = g.op("ADD", x, g.op("TRANSPOSE", x, [1, 0]), 0)
    check(g, y, g.op("NEG", y), launches=["map"] * 3)


@pytest.mark.parametrize(("first", "launches"), [(4, []), (1, ["map"])])
def test_an_aligned_stretch_is_not_copied(first, launches):
    g = GraphBuilder()
    y = g.op("RESHAPE", g.op("SLICE", g.input(F32, (9, 3)), [first, 0], [4, 3]), [12])
    check(g, y, launches=launches)


def test_no_launch_has_too_many_parameters():
    g = GraphBuilder()
    parts = [g.input(F32, (2, 1)) for _ in range(97)]
    cuda.check(g, g.op("CONCATENATION", *parts, 1), g.op("ADD_N", *parts))


def random_step(g, x, other, channels):
    """Each keeps the shape [1, 4, 4, C], so that any results can meet."""
    choice = g.rng.integers(9)
    if choice == 0:
        return g.op("TRANSPOSE", x, [0, 2, 1, 3])
    if choice == 1:
        wide = g.op("CONCATENATION", x, other, 3)
        return g.op("SLICE", wide, [0, 0, 0, int(g.rng.integers(channels))], [1, 4, 4, channels])
    if choice == 2:
        return g.op("GATHER", g.op("PAD", x, [[0, 0], [1, 1], [0, 0], [0, 0]]), 1, [5, 1, 1, 3])
    if choice == 3:
        return g.op("MAX_POOL_2D", x, 1, 1, 1, 2, 2, 0)
    if choice == 4:
        return g.op("SUB", x, g.op("MEAN", other, [1, 2], 1), 0)
    if choice == 5:
        return g.op("SOFTMAX", x, 1.0)
    return g.op("TANH", x) if choice == 6 else g.op("ADD", x, other, 2)


@pytest.mark.parametrize("seed", range(3))
def test_random_graph(seed):
    g, channels = GraphBuilder(seed), (4, 3, 6)[seed % 3]
    tensors = [g.input(F32, (1, 4, 4, channels)) for _ in range(2)]
    for _ in range(10):
        other = tensors[-1 - g.rng.integers(min(len(tensors), 4))]
        tensors.append(random_step(g, tensors[-1], other, channels))
    canonical = g.canonical(tensors[-1])
    assert len(cuda.launches(g, tensors[-1])) < len(canonical.nodes)
    cuda.check(g, tensors[-1])


def rotated(g, x, cosines, sines):
    first, second = (g.op("SLICE", x, [0, 0, start], [1, 2, 4]) for start in (0, 4))
    halves = (
        g.op(name, g.op("MUL", a, cosines, 0), g.op("MUL", b, sines, 0), 0)
        for name, a, b in (("SUB", first, second), ("ADD", second, first))
    )
    return g.op("CONCATENATION", *halves, 2)


@pytest.mark.parametrize("position", [3, 99])
def test_a_rotary_embedding_and_the_updates_of_two_caches_are_one_launch(position):
    g = GraphBuilder()
    x, start = g.input(F32, (2, 2, 8)), g.input(I32, (3,), value=[0, position, 0])
    k, v = (g.op("SLICE", x, [part, 0, 0], [1, 2, 8]) for part in range(2))
    new = rotated(g, k, g.input(F32, (2, 4)), g.input(F32, (2, 4))), v
    caches = [g.op("DYNAMIC_UPDATE_SLICE", g.input(F32, (1, 7, 8)), each, start) for each in new]
    check(g, *caches, launches=["map", "map"])  # The first finds the corner.


def test_what_an_update_changes_can_still_be_read():
    g = GraphBuilder()
    old = g.op("EXP", g.input(F32, (5, 6)))
    box = g.op("SLICE", old, [0, 0], [2, 3])
    new = g.op("DYNAMIC_UPDATE_SLICE", old, box, g.input(I32, (2,), value=[1, 2]))
    cuda.check(g, g.op("SUB", new, old, 0))


def test_what_is_computed_twice_is_merged():
    g = GraphBuilder()
    x = g.input(F32, (1, 4, 4, 3))
    a, b, c = (pooled(g, g.op("ADD", x, np.float32([shift]), 0)) for shift in (1, 1, 2))
    check(g, g.op("ADD", g.op("MUL", a, b, 0), c, 0), launches=["pool", "pool"])


def test_a_gather_at_constant_coordinates_is_fused():
    g = GraphBuilder()
    x = g.op("GATHER_ND", g.input(F32, (3, 4)), [[2, 1], [0, 3]], out=tensor_type(F32))
    check(g, g.op("ADD", x, g.input(F32, (5, 2)), 0), launches=["map"])

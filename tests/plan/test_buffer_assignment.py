import itertools

import numpy as np
import pytest

from nnapi_shim._enums import Space
from nnapi_shim.plan.buffer_assignment import ALIGNMENT, lifetimes, plan_memory
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.steps import KernelCall, Loop, Repeat, Tiles


def step(*buffers):
    return Tiles("", 1, [KernelCall("kernel", b"", tuple(map(Ref, buffers)))])


def arena(*sizes):
    return [Buffer(Space.ARENA, size) for size in sizes]


def test_a_chain_needs_room_for_two_tensors():
    steps = list(itertools.starmap(step, itertools.pairwise(arena(*[6400] * 20))))
    assert plan_memory(steps).sizes[Space.ARENA] == 2 * 6400


def test_what_enters_or_leaves_a_loop_lasts_through_it():
    entering, inner, leaving = arena(64, 64, 64)
    spans = lifetimes(
        [step(entering), Repeat("", 3, [step(entering), step(inner), step(leaving)]), step(leaving)]
    )
    assert (spans[entering], spans[inner], spans[leaving]) == (range(4), range(2, 3), range(1, 5))


def test_a_loop_keeps_its_condition_until_it_is_read():
    flag, later = arena(1, 1)
    offsets = plan_memory([Loop("", Ref(flag), [step(flag), step(later)], [])]).offsets
    assert offsets[flag] != offsets[later]


@pytest.mark.parametrize("seed", range(5))
def test_live_buffers_never_overlap(seed):
    rng = np.random.default_rng(seed)
    buffers = arena(*rng.integers(1, 5000, 60).tolist())
    steps = [
        step(*(buffers[max(i - back, 0)] for back in (0, *rng.integers(1, 9, 2))))
        for i in range(60)
    ]
    spans, memory = lifetimes(steps), plan_memory(steps)
    extents = {b: range(memory.offsets[b], memory.offsets[b] + b.size) for b in buffers}
    assert all(
        e.start % ALIGNMENT == 0 and e.stop <= memory.sizes[Space.ARENA] for e in extents.values()
    )
    for a, b in itertools.combinations(buffers, 2):
        if set(spans[a]) & set(spans[b]):
            assert extents[a].stop <= extents[b].start or extents[b].stop <= extents[a].start

import itertools

import numpy as np
import pytest

from nnapi_shim._enums import Space
from nnapi_shim.plan.buffer_assignment import ALIGNMENT, assign_buffers
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.liveness import Liveness
from nnapi_shim.plan.steps import Branch, Copy, KernelCall, Loop, Repeat, Tiles


def step(*buffers):
    return Tiles("", 1, [KernelCall("kernel", b"", tuple(map(Ref, buffers)))])


def arena(*sizes):
    return [Buffer(Space.ARENA, size) for size in sizes]


def test_a_chain_needs_room_for_two_tensors():
    steps = list(itertools.starmap(step, itertools.pairwise(arena(*[6400] * 20))))
    assert assign_buffers(steps).sizes[Space.ARENA] == 2 * 6400


def test_equal_buffers_of_one_step_lie_in_the_order_of_its_arguments():
    buffers = arena(*[ALIGNMENT] * 20)[::-1]
    offsets = assign_buffers([step(*buffers)]).offsets
    assert [offsets[buffer] // ALIGNMENT for buffer in buffers] == list(range(20))


def test_what_enters_or_leaves_a_loop_lasts_through_it():
    entering, inner, leaving = arena(64, 64, 64)
    spans = Liveness(
        [step(entering), Repeat("", 3, [step(entering), step(inner), step(leaving)]), step(leaving)]
    ).ranges
    assert (spans[entering], spans[inner], spans[leaving]) == (range(6), range(3, 4), range(1, 7))


def test_a_loop_keeps_its_condition_until_it_is_read():
    flag, later = arena(1, 1)
    offsets = assign_buffers([Loop("", Ref(flag), [step(flag), step(later)], [])]).offsets
    assert offsets[flag] != offsets[later]


@pytest.mark.parametrize("seed", range(5))
def test_live_buffers_never_overlap(seed):
    rng = np.random.default_rng(seed)
    buffers = arena(*rng.integers(1, 5000, 60).tolist())
    steps = [
        step(*(buffers[max(i - back, 0)] for back in (0, *rng.integers(1, 9, 2))))
        for i in range(60)
    ]
    spans, memory = Liveness(steps).ranges, assign_buffers(steps)
    extents = {b: range(memory.offsets[b], memory.offsets[b] + b.size) for b in buffers}
    assert all(
        e.start % ALIGNMENT == 0 and e.stop <= memory.sizes[Space.ARENA] for e in extents.values()
    )
    for a, b in itertools.combinations(buffers, 2):
        if set(spans[a]) & set(spans[b]):
            assert extents[a].stop <= extents[b].start or extents[b].stop <= extents[a].start


def _interpret(steps, assignment, memory, skips):
    """A call mixes all its arguments into its last. Buffers are one number each."""

    def key(ref):
        buffer = assignment.locate(ref).buffer if assignment else ref.buffer
        return assignment.offsets.get(buffer, buffer) if assignment else buffer

    for each in steps:
        if isinstance(each, Repeat):
            for _ in range(each.iterations):
                _interpret(each.body, assignment, memory, skips)
        elif isinstance(each, Branch):
            _interpret(each.other if skips else each.body, assignment, memory, skips)
        elif each.copy:
            memory[key(each.copy.target)] = memory.get(key(each.copy.source))
        else:
            keys = [key(ref) for ref in each.calls[0].args]
            assert keys[-1] not in keys[:-1], "a kernel's output is its input"
            read = keys if each.calls[0].kernel == "update" else keys[:-1]
            memory[keys[-1]] = hash(tuple(memory.get(k) for k in read))


def _random_block(rng, defined, depth):
    """Steps that read only what is `defined`, and write new temporaries or all but the first."""
    steps, defined = [], list(defined)
    for _ in range(rng.integers(1, 6)):
        kind = rng.integers(6 if depth else 4)
        source = defined[-1 if rng.random() < 0.5 else rng.integers(len(defined))]
        others = [buffer for buffer in defined[1:] if buffer is not source]
        if kind == 4:
            steps.append(Repeat("", 3, _random_block(rng, defined, depth - 1)))
        elif kind == 5:
            bodies = (_random_block(rng, defined, depth - 1) for _ in range(2))
            steps.append(Branch("", Ref(defined[0]), *bodies))
        else:
            is_new = not others or (kind < 3 and rng.random() < 0.5)
            target = arena(64)[0] if is_new else others[rng.integers(len(others))]
            name = "update" if kind == 3 and not is_new else "kernel"
            ends = Ref(source), Ref(target)
            copy = Copy(*ends, 64) if kind < 2 else None
            steps.append(Tiles("", 1, [KernelCall(name, b"", ends)], copy))
            defined += [target] if is_new else []
    return steps


def test_merging_buffers_changes_no_result():
    rng, merges = np.random.default_rng(0), 0
    ports = [Buffer(Space.INPUT, 64), Buffer(Space.OUTPUT, 64), Buffer(Space.OUTPUT, 64, 1)]
    for trial in range(1000):
        steps = _random_block(rng, ports, depth=2)
        assignment = assign_buffers(steps)
        merges += len(assignment.merged)
        plain, merged = ({port: i for i, port in enumerate(ports)} for _ in range(2))
        _interpret(steps, None, plain, trial % 2)
        _interpret(steps, assignment, merged, trial % 2)
        assert [plain[port] for port in ports] == [merged[port] for port in ports]
    assert merges > 100

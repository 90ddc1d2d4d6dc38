"""Updates happen in place wherever nothing needs the old value, and are right everywhere."""

import numpy as np
import pytest

from nnapi_shim._enums import EXTENSION_BASE, OperationCode
from nnapi_shim.client import Compilation, Execution, Model, NnapiError
from nnapi_shim.devices import CpuDevice
from nnapi_shim.ops.schema.slots import F32, I32
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffer_assignment import assign_buffers
from nnapi_shim.plan.steps import Loop, Tiles
from nnapi_shim.tflite.library.target import EXTENSION
from tests.support.control import COUNTER, function, while_below
from tests.support.graphs import GraphBuilder, tensor_type
from tests.support.models import floats, ints

CACHE = tensor_type(F32, (100,))


def updated(g, x, at=7):
    return g.op("DYNAMIC_UPDATE_SLICE", x, g.input(F32, (3,)), g.input(I32, (1,), value=at))


def whole_copies(g, *outputs):
    """The copies of a cache that are left outside loops and inside them, and the ties."""
    g.check(*outputs)
    steps = CpuDevice().schedule(g.canonical(*outputs), 1, Algorithms()).steps
    assignment = assign_buffers(steps)

    def count(some):
        copies = (s for s in some if isinstance(s, Tiles) and s.copy and not assignment.elides(s))
        return sum(step.copy.size == CACHE.nbytes for step in copies)

    in_loops = sum(count(step.other) for step in steps if isinstance(step, Loop))
    return count(steps), in_loops, assignment.ties


def test_a_temporary_is_updated_where_it_lies():
    g = GraphBuilder()
    y = updated(g, updated(g, g.op("ABS", g.input(F32, (100,)))), at=8)
    assert whole_copies(g, g.op("NEG", y)) == (0, 0, [])


def test_a_scatter_updates_a_temporary():
    g = GraphBuilder()
    places, values = g.input(I32, (2,), value=[3, 50]), g.input(F32, (2,))
    y = g.op("SPARSE_TO_DENSE", places, [100], values, g.input(F32, (1,)), out=CACHE)
    assert whole_copies(g, y) == (0, 0, [])


def test_an_input_is_copied_once_and_tied_to_its_update():
    g = GraphBuilder()
    y = updated(g, updated(g, g.input(F32, (100,))), at=8)
    assert whole_copies(g, g.op("NEG", y), y) == (1, 0, [(0, 1)])


@pytest.mark.parametrize("is_input", [True, False])
def test_an_old_value_that_is_read_later_is_kept(is_input):
    g = GraphBuilder()
    x = g.input(F32, (100,)) if is_input else g.op("ABS", g.input(F32, (100,)))
    y = updated(g, x)
    assert whole_copies(g, y, g.op("SUB", y, x, 0)) == (1, 0, [])


def test_an_update_may_be_a_slice_of_the_old_value():
    g = GraphBuilder()
    x = g.op("ABS", g.input(F32, (100,)))
    y = g.op("DYNAMIC_UPDATE_SLICE", x, g.op("SLICE", x, [0], [60]), g.input(I32, (1,), value=9))
    assert whole_copies(g, y) == (1, 0, [])


@pytest.mark.parametrize("count", [0, 5])
@pytest.mark.parametrize("reads_old", [False, True])
def test_a_loop_copies_only_state_whose_old_value_it_needs(count, reads_old):
    def body(g, i, cache, kept):
        new = g.op("DYNAMIC_UPDATE_SLICE", cache, g.op("NEG", g.op("SLICE", cache, [1], [3])), i)
        return [g.op("ADD", i, [1], 0), new, g.op("SUB", new, cache, 0) if reads_old else kept]

    g = GraphBuilder()
    models = while_below(count, CACHE, CACHE), function(body, COUNTER, CACHE, CACHE)
    state = g.input(F32, (100,)), g.input(F32, (100,))
    _, *caches = g.op("WHILE", *models, [0], *state, out=[COUNTER, CACHE, CACHE])
    assert whole_copies(g, *caches) == (2, 2 * reads_old, [(0, 0), (1, 1)])


def _update_and_gather(reads_old):
    """It ends by picking one of the ten first results, which fails for a later place."""
    model = Model()
    inputs = x, _, at = [model.add_operand(of) for of in (floats(100), floats(3), ints(1))]
    number = OperationCode.DYNAMIC_UPDATE_SLICE % EXTENSION_BASE
    y = model.add_operation(model.extension_operation_code(EXTENSION, number), inputs, floats(100))
    other = model.add_operation(OperationCode.ADD, [y, x if reads_old else y, 0], floats(100))
    first = model.add_operation(OperationCode.SLICE, [y, [0], [10]], floats(10))
    picked = model.add_operation(OperationCode.GATHER, [first, 0, at], floats(1))
    model.finish(inputs, [y, other, picked])
    return Compilation(model)


def _execution(compilation, old, new, update, at):
    execution, other = Execution(compilation), np.empty(100, np.float32)
    for index, buffer in enumerate([old, update, np.int32([at])]):
        execution.set_input(index, buffer)
    for index, buffer in enumerate([new, other, np.empty(1, np.float32)]):
        execution.set_output(index, buffer)
    return execution, other


@pytest.mark.parametrize("reads_old", [False, True])
@pytest.mark.parametrize("shift", [0, 1, 99, 100])
@pytest.mark.parametrize("update_at", [8, 250])
def test_a_caller_may_overlap_buffers_in_any_way(reads_old, shift, update_at):
    memory = np.arange(300, dtype=np.float32)
    old, new, update = memory[:100], memory[shift:][:100], memory[update_at:][:3]
    expected = old.copy()
    expected[9:12] = update
    total = expected + (old if reads_old else expected)
    execution, other = _execution(_update_and_gather(reads_old), old, new, update, 9)
    execution.compute()
    assert (new.tolist(), other.tolist()) == (expected.tolist(), total.tolist())


@pytest.mark.parametrize("reads_old", [False, True])
def test_only_a_tied_buffer_is_written_without_staging(reads_old):
    cache = np.zeros(100, np.float32)
    execution, _ = _execution(_update_and_gather(reads_old), cache, cache, np.ones(3, "f"), 50)
    with pytest.raises(NnapiError, match="out of range"):
        execution.compute()
    assert cache.sum() == (0 if reads_old else 3)

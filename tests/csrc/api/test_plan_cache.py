"""Which plan an execution gets, and which buffers that plan works in."""

import weakref

import numpy as np
import pytest

from nnapi_shim import runtime
from nnapi_shim.client import (
    Compilation,
    Execution,
    Model,
    NnapiError,
    OperandCode,
    OperandType,
    OperationCode,
    ResultCode,
)
from nnapi_shim.ops.schema.slots import I32
from tests.support.models import floats, reshaper
from tests.support.sequences import Sequences, to_model

CACHED_PLANS = 1025  # Of the smallest kind.


@pytest.fixture
def misses(monkeypatch):
    """The shape of the first input, each time that Python is asked for a plan."""
    shapes, plan_for = [], runtime.Compilation.plan_for

    def record(compilation, inputs):
        shapes.append(inputs[0].shape)
        return plan_for(compilation, inputs)

    monkeypatch.setattr(runtime.Compilation, "plan_for", record)
    return shapes


@pytest.mark.slow
def test_the_plan_that_was_used_longest_ago_is_dropped(misses):
    model = Model()
    inputs = [model.add_operand(floats(2)), model.add_operand(OperandType(OperandCode.FLOAT32))]
    model.finish(inputs, [model.add_operation(OperationCode.SOFTMAX, inputs, floats(2))])
    compilation = Compilation(model)

    def is_miss(beta):
        before = len(misses)
        assert compilation.run([1, 1], beta)[0].tolist() == [0.5, 0.5]
        return len(misses) > before

    assert all(map(is_miss, range(1, CACHED_PLANS + 1)))
    assert list(map(is_miss, [1, CACHED_PLANS + 1, 1, 3, 2])) == [False, True, False, False, True]


def test_a_reusable_execution_follows_the_value_of_a_key_input(misses):
    sizes, result = np.int32([3, 4]), np.zeros(12, np.float32)
    execution = Execution(Compilation(reshaper()), reusable=True)
    execution.set_input(0, np.arange(12, dtype=np.float32))
    execution.set_input(1, sizes)
    execution.set_output(0, result.data)
    for shape in [(3, 4), (6, 2), (5, 5), (6, 2), (3, 4)]:
        sizes[:], result[:] = shape, 0
        if shape == (5, 5):
            with pytest.raises(NnapiError, match="OP_FAILED: RESHAPE"):
                execution.compute()
        else:
            execution.compute()
            assert (execution.output_shape(0), result.tolist()) == (shape, list(range(12)))
    assert len(misses) == 3


def test_a_result_must_have_the_shape_that_its_buffer_was_given():
    execution = Execution(Compilation(reshaper()))
    execution.set_input(0, np.zeros(12, np.float32))
    execution.set_input(1, np.int32([3, 4]))
    execution.set_output(0, np.zeros((4, 3), np.float32))
    with pytest.raises(NnapiError, match=r"\[3, 4\], but is declared as \[4, 3\]") as refusal:
        execution.compute()
    assert refusal.value.code == ResultCode.OP_FAILED


def sum_and_difference(device):
    model = Model()
    a, b = (model.add_operand(floats(100)) for _ in range(2))
    codes = OperationCode.ADD, OperationCode.SUB
    model.finish([a, b], [model.add_operation(code, [a, b, 0], a.type) for code in codes])
    return Execution(Compilation(model, [device]), reusable=True)


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
@pytest.mark.parametrize("shift", [0, 1])
def test_outputs_may_overwrite_inputs(device, shift):
    a, b = np.arange(101, dtype=np.float32), np.ones(100, np.float32)
    execution = sum_and_difference(device)
    execution.set_input(0, a[:100])
    execution.set_input(1, b)
    execution.set_output(0, a[shift:][:100])
    execution.set_output(1, b)
    execution.compute()
    assert (a[shift:][:100].tolist(), b.tolist()) == (list(range(1, 101)), list(range(-1, 99)))


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
def test_an_omitted_output_is_computed_out_of_sight(device):
    difference = np.zeros(100, np.float32)
    execution = sum_and_difference(device)
    execution.set_input(0, np.full(100, 5, np.float32))
    execution.set_input(1, np.full(100, 3, np.float32))
    execution.set_output(0, None)
    execution.set_output(1, difference)
    execution.compute()
    assert (execution.output_shape(0), set(difference)) == ((100,), {2})


def test_python_keeps_a_plan_exactly_as_long_as_c_does(monkeypatch):
    """Each has a table of its own, of a megabyte."""
    plans, plan_for = [], runtime.Compilation.plan_for

    def record(compilation, inputs):
        plans.append(weakref.ref(plan := plan_for(compilation, inputs)))
        return plan

    monkeypatch.setattr(runtime.Compilation, "plan_for", record)
    g, count = Sequences(), 1 << 18
    x, start = g.open_input(I32, (1,)), g.open_input(I32, (1,))
    table = g.op("RANGE", start, g.op("ADD", start, [count], 0), [1])
    compilation = Compilation(to_model(g.graph(g.op("GATHER", table, 0, x))))
    for first in range(30):
        assert compilation.run([5], [first])[0].tolist() == [first + 5]
    kept = [plan() is not None for plan in plans]
    assert kept == sorted(kept) and 16 < sum(kept) < 27

import numpy as np
import pytest

from nnapi_shim.compiler import Options
from nnapi_shim.devices import REFERENCE, CpuDevice
from nnapi_shim.graph import UNKNOWN, OperandError
from nnapi_shim.ops.schema.slots import BOOL8, F32, I32, U8
from nnapi_shim.runtime import Compilation, Limits
from tests.support.control import COUNTER, function, while_below
from tests.support.graphs import GraphBuilder, omitted, tensor_type

EACH_DEVICE = pytest.mark.parametrize("device", [CpuDevice(), REFERENCE], ids=lambda d: d.name)
VECTOR = tensor_type(F32, (300,))


@pytest.mark.parametrize("taken", [False, True])
def test_if_takes_one_branch(taken):
    byte = tensor_type(U8, (3,), 1.0, 10)
    then = function(lambda g, x: [g.op("ADD", x, x, 0)], byte)
    otherwise = function(lambda g, x: [g.op("RELU", x)], byte)
    g = GraphBuilder()
    arguments = g.input(BOOL8, (1,), value=taken), then, otherwise
    y = g.op("IF", *arguments, g.input(U8, (3,), 1.0, 10, value=[8, 10, 20]), out=byte)
    assert g.check(y)[0].tolist() == ([6, 10, 30] if taken else [10, 10, 20])


@pytest.mark.parametrize("count", [0, 1, 7])
def test_while_carries_state_that_its_body_swaps(count):
    def fibonacci(g, i, a, b, step):
        return [g.op("ADD", i, step, 0), g.op("RESHAPE", b, [300]), g.op("ADD", a, b, 0)]

    types = (VECTOR, VECTOR, COUNTER)
    g = GraphBuilder()
    a, b = g.input(F32, (300,)), g.input(F32, (300,))
    models = while_below(count, *types), function(fibonacci, COUNTER, *types)
    outputs = g.op("WHILE", *models, [0], a, b, [1], out=[COUNTER, VECTOR])
    x, y = g.feeds[a].array, g.feeds[b].array
    for _ in range(count):
        x, y = y, x + y
    counter, result = g.check(*outputs)
    assert (counter.tolist(), result.tolist()) == ([count], x.tolist())


def test_loops_nest_and_spare_the_tensors_around_them():
    def add_one(g, i, x):
        return [g.op("ADD", i, [1], 0), g.op("ADD", g.op("ABS", x), np.float32([1]), 0)]

    def three_times(g, i, x):
        models = while_below(3, VECTOR), function(add_one, COUNTER, VECTOR)
        return [g.op("ADD", i, [1], 0), g.op("WHILE", *models, [0], x, out=[COUNTER, VECTOR])[1]]

    g = GraphBuilder()
    start = g.op("ABS", g.input(F32, (300,)))
    models = while_below(4, VECTOR), function(three_times, COUNTER, VECTOR)
    _, end = g.op("WHILE", *models, [0], start, out=[COUNTER, VECTOR])
    np.testing.assert_allclose(g.check(g.op("SUB", end, start, 0))[0], 12, atol=1e-5)


@EACH_DEVICE
def test_a_loop_may_grow_its_state(device):
    growing = tensor_type(F32, (UNKNOWN,))

    def double(g, i, x):
        return [g.op("ADD", i, [1], 0), g.op("CONCATENATION", x, x, 0)]

    g = GraphBuilder()
    models = while_below(3, growing), function(double, COUNTER, growing)
    _, y = g.op("WHILE", *models, [0], g.input(F32, (2,), value=[1, 2]), out=[COUNTER, growing])
    assert g.run(y, device=device)[0].tolist() == [1, 2] * 8


@EACH_DEVICE
def test_an_endless_loop_times_out(device):
    g = GraphBuilder()
    models = while_below(1), function(lambda g, i: [g.op("MUL", i, i, 0)], COUNTER)
    graph = g.graph(g.op("WHILE", *models, g.input(I32, (1,), value=0), out=COUNTER))
    with pytest.raises(TimeoutError, match=r"WHILE .*: the loop ran past its timeout"):
        Compilation(graph, [device], Options()).run(list(g.feeds.values()), Limits(0, 1_000_000))


@EACH_DEVICE
def test_a_loop_needs_the_first_value_of_its_state(device):
    def body(g, i, _):
        return [g.op("ADD", i, [1], 0), g.op("FILL", [300], 1.0, out=VECTOR)]

    g = GraphBuilder()
    models = while_below(0, VECTOR), function(body, COUNTER, VECTOR)
    _, y = g.op("WHILE", *models, g.input(I32, (1,), value=0), omitted(F32), out=[COUNTER, VECTOR])
    with pytest.raises(OperandError, match=r"WHILE .*: arguments .* may not be omitted"):
        g.run(y, device=device)


def test_a_loop_that_slices_at_its_counter_is_one_plan():
    table = tensor_type(F32, (3000,))

    def accumulate(g, i, total, x):
        return [g.op("ADD", i, [1], 0), g.op("ADD", total, g.op("SLICE", x, i, [300]), 0)]

    g = GraphBuilder()
    models = while_below(10, VECTOR, table), function(accumulate, COUNTER, VECTOR, table)
    state = [0], np.zeros(300, np.float32), g.input(F32, (3000,), value=np.arange(3000))
    _, total = g.op("WHILE", *models, *state, out=[COUNTER, VECTOR])
    assert g.check(total)[0].tolist() == [10 * i + 45 for i in range(300)]

"""The pool and the executions with several callers at once. `make sanitize` adds TSan."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nnapi_shim.client import Burst, Compilation, Execution, Model, OperationCode
from tests.support.models import adder, floats

CALLERS = 4


def on_threads(work):
    with ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(work, range(CALLERS)))


def bottleneck():
    """Its tiles use scratch, and read what other threads wrote in the step before."""
    rng, model = np.random.default_rng(0), Model()
    y = x = model.add_operand(floats(1, 24, 24, 16))
    for _ in range(2):
        operands = [y, rng.random((16, 3, 3, 16)), np.zeros(16), 1, 1, 1, 0]
        y = model.add_operation(OperationCode.CONV_2D, operands, x.type)
        operands = [y, rng.random((1, 3, 3, 16)), np.zeros(16), 1, 1, 1, 1, 0]
        y = model.add_operation(OperationCode.DEPTHWISE_CONV_2D, operands, x.type)
    model.finish([x], [y])
    return model


def test_callers_take_turns_at_the_pool_with_any_number_of_threads():
    model, x = bottleneck(), np.ones((1, 24, 24, 16), np.float32)
    [expected] = Compilation(model, threads=1).run(x)
    compilations = [Compilation(model, threads=count) for count in (2, 3, 5)]

    def work(caller):
        for turn in range(9):
            [y] = compilations[(caller + turn) % 3].run(x)
            np.testing.assert_array_equal(y, expected)

    work(0)
    on_threads(work)


def test_callers_evict_the_plans_that_others_are_running():
    compilation = Compilation(adder((0,)), threads=2)

    def work(caller):
        for size in range(1 + 5 * caller, 21 + 5 * caller):
            x = np.full(1000 * size, caller, np.float32)
            assert (compilation.run(x, x)[0] == 2 * caller).all()

    on_threads(work)


def test_chains_of_fenced_executions_and_bursts_share_a_compilation():
    compilation = Compilation(adder((50_000,)), threads=3)

    def work(_):
        values, events = np.ones((7, 50_000), np.float32), []
        for step in range(6):
            execution = Execution(compilation)
            execution.set_input(0, values[step])
            execution.set_input(1, values[step])
            execution.set_output(0, values[step + 1])
            if step < 5:
                events = [execution.start(after=events)]
        events[0].wait()
        execution.compute(Burst(compilation))
        assert (values[-1] == 64).all()

    on_threads(work)

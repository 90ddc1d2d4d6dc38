"""Kernels keep float32's whole range, unless their plan flushes denormals."""

import numpy as np
import pytest

from nnapi_shim import compiler, runtime
from nnapi_shim.client import OperandCode
from nnapi_shim.devices import CpuDevice
from tests.support.graphs import ISAS, GraphBuilder, run_between_guards

STEP = 2.0**-149
TINY = np.geomspace(STEP, 1e-36, 203).astype("f")
TAIL = np.append(np.linspace(-106, -80, 203), [-200, -1e4, -1e30, -np.inf]).astype("f")
ROWS = np.stack([TAIL[:-1], np.zeros_like(TAIL[:-1])], axis=1)

# The operation, its operands, and what it is in float64.
CASES = [
    ("LOG", [TINY], np.log),
    ("SQRT", [TINY], np.sqrt),
    ("RSQRT", [TINY], lambda x: x**-0.5),
    ("FLOOR", [-TINY], np.floor),
    ("TANH", [TINY], np.tanh),
    ("SIN", [TINY], np.sin),
    ("ELU", [-TINY, 1.0], lambda x, _: np.expm1(x)),
    ("EXP", [TAIL], np.exp),
    ("LOGISTIC", [TAIL], lambda x: np.exp(x) / (1 + np.exp(x))),
    ("SOFTMAX", [ROWS, 1.0], lambda x, _: np.exp(x)),
    ("ADD", [TINY, TINY, 0], lambda x, y, _: x + y),
    ("DIV", [TINY, 3 * TINY, 0], lambda x, y, _: x / y),
    ("POW", [TINY, np.float32([0.25])], np.power),
    ("POW", [np.float32([2]), TAIL - 45], np.power),
    (
        "FULLY_CONNECTED",
        [TINY[:, None], np.float32([[2]]), np.float32([0]), 0],
        lambda x, *_: 2 * x,
    ),
]


def applied(name, operands):
    g = GraphBuilder()
    inputs = [
        g.input(OperandCode.TENSOR_FLOAT32, x.shape, value=x) if isinstance(x, np.ndarray) else x
        for x in operands
    ]
    return g, g.op(name, *inputs)


def assert_right(got, operands, function):
    want = function(*(np.asarray(x, float) for x in operands))
    np.testing.assert_allclose(got, want, rtol=6e-7, atol=STEP)
    assert not got[want < STEP / 4].clip(0).any()


@pytest.mark.parametrize(("name", "operands", "function"), CASES, ids=[case[0] for case in CASES])
def test_kernels_take_and_give_denormals(name, operands, function):
    g, y = applied(name, operands)
    for isa in ISAS:
        assert_right(g.run_guarded(y, isa=isa)[0], operands, function)


@pytest.mark.parametrize("name", ["EXP", "LOG", "LOGISTIC"])
def test_flushing_changes_no_normal_result(name):
    x = np.geomspace(2e-38, 3e38, 999) if name == "LOG" else np.linspace(-86, 90, 999)
    g, y = applied(name, [x := x.astype("f")])
    for isa in ISAS:
        options = compiler.Options(flushes_denormals=True)
        flushing = runtime.Compilation(g.graph(y), [CpuDevice(isa=isa)], options)
        plan = flushing.plan_for(list(g.feeds.values()))
        [got] = run_between_guards(plan, [x], "end")
        np.testing.assert_array_equal(got, g.run_guarded(y, isa=isa)[0])

"""A model keeps float32's whole range, unless it is relaxed or comes from the delegate."""

import numpy as np
import pytest

from nnapi_shim import compiler, runtime
from nnapi_shim.client import Compilation, Model, OperandCode, OperationCode
from nnapi_shim.devices import CpuDevice
from tests.support import cuda
from tests.support.graphs import ISAS, GraphBuilder
from tests.support.models import floats
from tests.support.tflite import check_op, given, result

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


def test_the_gpu_does_too():
    for name, operands, function in (case for case in CASES if case[0] in ("LOG", "LOGISTIC")):
        assert_right(cuda.run(*applied(name, operands))[0], operands, function)


@pytest.mark.parametrize("name", ["EXP", "LOG", "LOGISTIC"])
def test_flushing_changes_no_normal_result(name):
    x = np.geomspace(2e-38, 3e38, 999) if name == "LOG" else np.linspace(-86, 90, 999)
    g, y = applied(name, [x.astype("f")])
    for isa in ISAS:
        options = compiler.Options(flushes_denormals=True)
        flushing = runtime.Compilation(g.graph(y), [CpuDevice(isa=isa)], options)
        [got] = flushing.run(list(g.feeds.values()), runtime.Limits())
        np.testing.assert_array_equal(got, g.run_guarded(y, isa=isa)[0])


def test_the_delegate_flushes():
    x = given(TINY[:40])
    check_op("ADD", [x, x], result(), check={"expected": lambda x: [np.zeros_like(x)]})


def doubled(size, relaxed, **options):
    model = Model()
    x = model.add_operand(floats(size))
    model.finish([x], [model.add_operation(OperationCode.ADD, [x, x, 0], x.type)], relaxed=relaxed)
    return Compilation(model, ["shim-cpu"], **options).run(np.full(size, 1e-39, "f"))[0]


def test_every_thread_flushes_for_a_relaxed_model_and_for_no_other():
    for relaxed in 3 * (False, True):
        expected = 0 if relaxed else 2 * np.float32(1e-39)
        assert (doubled(1 << 20, relaxed, threads=2) == expected).all()


def test_a_cached_plan_does_not_bring_another_models_mode(tmp_path):
    results = [doubled(1, relaxed, cache=(tmp_path, bytes(32))) for relaxed in (True, False, True)]
    assert [each.item() > 0 for each in results] == [False, True, False]

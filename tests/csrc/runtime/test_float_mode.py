"""Denormals are flushed only on the CPU, for a relaxed model or under the delegate."""

import numpy as np

from nnapi_shim.client import Compilation, Model, OperandCode, OperationCode
from tests.support import cuda
from tests.support.graphs import GraphBuilder
from tests.support.models import floats
from tests.support.tflite import check_op, given, result


def test_the_gpu_keeps_denormals():
    g, exponents = GraphBuilder(), np.float32([-90, -95, -100, -1e4])
    x = g.input(OperandCode.TENSOR_FLOAT32, (4,), value=exponents)
    [got] = cuda.run(g, g.op("LOGISTIC", x))
    np.testing.assert_allclose(got, np.exp(exponents.astype(float)), rtol=6e-7, atol=2.0**-149)


def test_the_delegate_flushes():
    x = given(np.full(40, 1e-39, "f"))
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

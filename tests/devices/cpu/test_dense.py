import numpy as np
import pytest

from nnapi_shim import _native
from nnapi_shim._enums import Space
from nnapi_shim.compiler import Limits
from nnapi_shim.compiler.encoding import encode
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.filters.dense import Dense
from nnapi_shim.devices.cpu.fusions import fuse
from nnapi_shim.devices.steps import Buffer, Ref, Schedule
from tests.support.filters import F32, FAMILIES, I32
from tests.support.graphs import ISAS, GraphBuilder
from tests.support.guard import guarded


def run(isa, write_steps, source, target):
    emit = Emitter(isa, 2, fuse)
    places = Ref(Buffer(Space.INPUT, source.nbytes)), Ref(Buffer(Space.OUTPUT, target.nbytes))
    with emit.block() as steps:
        write_steps(emit, *places)
    plan, target = _native.Plan(*encode(Schedule(steps, isa, 2))), guarded(target)
    plan.run(_native.Workspaces(), [guarded(source)], [target], 0, Limits().loop_timeout_ns)
    return target


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("rows", [1, 11, 41])
def test_int8_gives_exact_sums(isa, rows):
    g, code = GraphBuilder(), FAMILIES["int8"]
    x = g.constant(code, (rows, 67), 1.0, -9).array
    weights, bias = g.constant(code, (150, 67), 1.0, 5), g.constant(I32, (150,))
    expected = (x.astype(int) + 9) @ (weights.array.astype(int) - 5).T + bias.array

    def write_steps(emit, source, target):
        Dense(emit, weights, bias, input_zero_point=-9, rows=rows).run(source, target, rows)

    got = run(isa, write_steps, x, np.zeros(expected.shape, np.int32))
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("isa", ISAS)
def test_a_callers_tile_adds_to_some_columns_of_strided_rows(isa):
    g = GraphBuilder()
    x, weights, before = (g.constant(F32, shape) for shape in ((3, 12), (70, 9), (3, 80)))
    expected = before.array.copy()
    expected[:, 64:70] += x.array[:, :9] @ weights.array[64:].T

    def write_steps(emit, source, target):
        dense = Dense(emit, weights)
        calls = dense.calls(source, target, 3, range(64, 70), strides=(48, 320), addend=target)
        emit.run_tiles([calls])

    np.testing.assert_allclose(run(isa, write_steps, x.array, before.array), expected, atol=1e-5)

"""Updates in place, and the tensors of a caller that stand in for their buffers."""

import numpy as np
import pytest

from nnapi_shim.client import Compilation, Execution, Memory
from nnapi_shim.ops.schema.slots import F32, I32
from tests.support import cuda
from tests.support.graphs import GraphBuilder
from tests.support.sequences import to_model

SIZE = 64


def update():
    g = GraphBuilder()
    x, start = g.input(F32, (SIZE,)), g.input(I32, (1,), value=[3])
    return g, x, g.op("DYNAMIC_UPDATE_SLICE", x, np.ones(2, np.float32), start, extended=True)


def test_the_copy_stays_only_if_the_old_value_is_needed():
    g, x, y = update()
    assert "copy" not in cuda.launches(g, y)
    difference = g.op("SUB", y, x, 0)
    assert "copy" in cuda.launches(g, y, difference)
    cuda.check(g, y, difference)


def test_a_chain_of_updates_stays_where_its_input_was_uploaded():
    g, _, y = update()
    start = g.input(I32, (1,), value=[9])
    y = g.op("DYNAMIC_UPDATE_SLICE", y, np.zeros(3, np.float32), start, extended=True)
    program = cuda.program(g, y)
    assert "copy" not in cuda.launches(g, y)
    assert program.downloads[0].place in [upload.place for upload in program.uploads]


@pytest.mark.slow
@cuda.in_own_process
def test_more_tensors_than_graphs_take_turns_in_place_and_not(_):
    g, _, y = update()
    compilation = Compilation(to_model(g.graph(y)), ["shim-cuda"])
    host, role = Memory.shared(4 * SIZE), [(compilation, 0)]
    *memories, other = (Memory.for_roles(inputs=role, outputs=role) for _ in range(35))

    def compute(source, target, start):
        execution = Execution(compilation)
        execution.set_input(0, source)
        execution.set_input(1, np.int32([start]))
        execution.set_output(0, target)
        execution.compute()

    def ones(memory):
        memory.copy_to(host)
        return np.flatnonzero(np.frombuffer(host.buffer, np.float32)).tolist()

    for number, memory in enumerate(memories):
        host.copy_to(memory)
        compute(memory, memory, number)
    for number, memory in enumerate(memories):
        compute(memory, memory, 50)
        compute(memory, other, 60)
        assert ones(memory) == [number, number + 1, 50, 51]
        assert ones(other) == [*ones(memory), 60, 61]

import numpy as np

from nnapi_shim.compiler.specialize import specialize
from nnapi_shim.devices import CpuDevice
from nnapi_shim.ops.schema.slots import F32
from tests.support.graphs import GraphBuilder


def left_to_run(g, *outputs):
    graph = g.graph(*outputs)
    return [str(node.op) for node in specialize(graph, graph.inputs).nodes]


def test_a_chain_of_operations_cannot_grow_a_constant_without_end():
    g = GraphBuilder()
    x = g.constant(F32, (1,))
    for _ in range(9):  # Up to half a gigabyte.
        x = g.op("TILE", x, [8])
    assert left_to_run(g, x) == ["TILE", "TILE"]


def test_many_operations_share_one_allowance_but_shapes_are_always_folded():
    g = GraphBuilder()
    total = g.input(F32, (2**18,), value=np.zeros(2**18))
    for _ in range(20):
        total = g.op("ADD", total, g.op("TILE", np.float32([1]), [2**18]), 0)
    y = g.op("RESHAPE", total, g.op("TILE", [512], [2]))
    assert left_to_run(g, y).count("TILE") == 4
    np.testing.assert_array_equal(g.run(y, device=CpuDevice())[0], np.full((512, 512), 20))


def test_large_weights_are_still_folded():
    g = GraphBuilder()
    assert left_to_run(g, g.op("TRANSPOSE", np.zeros((2, 2**22), np.float32), [1, 0])) == []

import gc
import weakref

import numpy as np
import pytest

from nnapi_shim import compiler, devices
from nnapi_shim.compiler import Options
from nnapi_shim.devices import CpuDevice
from nnapi_shim.graph import Graph, ModelError, OperandError, Tensor, UnsupportedError
from nnapi_shim.ops.schema.slots import F32, I32
from nnapi_shim.runtime import Compilation, Limits
from tests.support.graphs import GraphBuilder, tensor_type


def compile_for_cpu(graph):
    return Compilation(graph, [CpuDevice()], Options(1))


def dense_of_any_batch(g):
    x = Tensor(tensor_type(F32))
    y = g.op("FULLY_CONNECTED", x, g.constant(F32, (40, 8)), g.constant(F32, (40,)), 0)
    return x, Graph(tuple(g.nodes), (x,), (y,))


def test_each_input_shape_gets_a_plan_and_they_share_packed_weights():
    x, graph = dense_of_any_batch(GraphBuilder())
    compilation = compile_for_cpu(graph)
    small, large = (compilation.plan_for([x.with_shape((rows, 8))]) for rows in (30, 50))
    assert (small.output_types[0].shape, large.output_types[0].shape) == ((30, 40), (50, 40))
    assert compilation.plan_for([x.with_shape((50, 8))]) is large
    assert max(small.constants, key=lambda blob: len(memoryview(blob))) in large.constants


def output_shape(graph, *inputs):
    inference = compiler.ShapeInference()
    inference.known.update(zip(graph.inputs, inputs, strict=True))
    for fault in filter(None, map(inference.visit, graph.nodes)):
        raise fault
    return inference.shape_of(*graph.outputs)


def test_output_shapes_need_no_compilation():
    x, graph = dense_of_any_batch(GraphBuilder())
    assert output_shape(graph, x.with_shape((2, 3, 8))) == (6, 40)
    with pytest.raises(OperandError, match="rows of 8"):
        output_shape(graph, x.with_shape((2, 5)))


def test_a_value_that_decides_a_shape_is_part_of_the_key():
    g = GraphBuilder()
    x, sizes = g.input(F32, (2, 6)), g.input(I32, (2,), value=[1, 2])
    y = g.op("RESHAPE", x, g.op("ADD", sizes, [2, 2], 0))
    compilation = compile_for_cpu(g.graph(y))
    assert compilation.key_inputs == (1,)
    for given, shape in [([1, 2], (3, 4)), ([10, -1], (12, 1))]:
        plan = compilation.plan_for([x, sizes.with_value(np.int32(given))])
        assert plan.output_types[0].shape == shape


def test_a_shape_computed_from_data_runs_part_by_part():
    g = GraphBuilder()
    x, scores = g.input(F32, (6,)), g.input(F32, (2, 4), value=[[0, 0, 0, 1], [0, 0, 1, 0]])
    y = g.op("RESHAPE", g.op("ABS", x), g.op("ARGMAX", scores, 1, out=tensor_type(I32)))
    graph = g.graph(g.op("NEG", y))
    assert compile_for_cpu(graph).plan_for(graph.inputs) is None
    assert output_shape(graph, *graph.inputs) is None
    (result,) = g.run(*graph.outputs, device=CpuDevice())
    np.testing.assert_array_equal(result, -abs(g.feeds[x].array).reshape(3, 2))


def test_the_reference_takes_what_the_cpu_lacks_only_if_it_is_named():
    g = GraphBuilder()
    logits = g.op("MUL", g.input(F32, (1, 3), value=[0, 1, 0]), np.float32([99]), 0)
    drawn = g.op("RANDOM_MULTINOMIAL", logits, 2, [1, 2], out=tensor_type(I32))
    graph = g.graph(g.op("ADD", drawn, [10], 0))
    assert [bool(reason) for reason in compiler.supported(graph, [CpuDevice()])] == [0, 1, 0]
    with pytest.raises(UnsupportedError, match=r"RANDOM_MULTINOMIAL .*: shim-cpu cannot run it"):
        compile_for_cpu(graph)
    mixed = Compilation(graph, devices.available(), Options())
    assert mixed.run(list(g.feeds.values()), Limits())[0].tolist() == [[11, 11]]


def test_constants_are_folded():
    g = GraphBuilder()
    folded = g.op("EXP", g.op("ADD", g.constant(F32, (5,)), g.constant(F32, (5,)), 0))
    y = g.op("MUL", g.input(F32, (5,)), folded, 0)
    assert [each.name for node in g.canonical(y).nodes for each in node.origin] == ["MUL"]
    g.check(y, folded)


def test_outputs_that_are_views_of_one_tensor_each_get_their_bytes():
    g = GraphBuilder()
    x = g.input(F32, (2, 3))
    y = g.op("ABS", x)
    g.check(g.op("RESHAPE", y, [6]), y, g.op("RESHAPE", y, [3, 2]), g.op("RESHAPE", x, [6]))


@pytest.mark.parametrize("device", devices.available(), ids=lambda device: device.name)
def test_a_deadline_that_has_passed_stops_the_run(device):
    g = GraphBuilder()
    compilation = Compilation(g.graph(g.op("ABS", g.input(F32, (2,)))), [device], Options())
    with pytest.raises(TimeoutError, match=r"ABS .*: the execution ran past its deadline"):
        compilation.run(list(g.feeds.values()), Limits(deadline_ns=1))


def test_packed_weights_go_with_their_compilation_without_a_collection():
    x, graph = dense_of_any_batch(GraphBuilder(seed=99))
    gc.disable()
    try:
        plan = compile_for_cpu(graph).plan_for([x.with_shape((30, 8))])
        constants = list(map(weakref.ref, plan.constants))
        del plan
        assert constants and not any(constant() for constant in constants)
    finally:
        gc.enable()


def test_only_what_is_handed_over_is_limited_to_four_gibibytes():
    g = GraphBuilder()
    wide = g.op("TILE", g.input(F32, (1, 2**10)), [2**21, 1])
    narrow = g.op("REDUCE_MAX", wide, [0], False)
    inputs = list(g.feeds.values())
    assert compile_for_cpu(g.graph(narrow)).plan_for(inputs).output_types[0].shape == (2**10,)
    with pytest.raises(ModelError, match=r"TILE .* over the limit of 4294967295 bytes"):
        compile_for_cpu(g.graph(wide)).plan_for(inputs)
    with pytest.raises(ModelError, match=r"TILE .* over the limit of 4294967295 bytes"):
        g.run(narrow)

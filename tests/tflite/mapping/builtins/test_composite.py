"""STABLEHLO_COMPOSITE: the order of a body's ends, shared bodies, and what stays with the host."""

import itertools

import numpy as np
import pytest
from ai_edge_litert.compiled_model import CompiledModel
from flatbuffers import flexbuffers

import nnapi_shim
from nnapi_shim.tflite.library.devices import ON_CPU
from nnapi_shim.tflite.plugin import description
from nnapi_shim.tflite.plugin.schedule_file import format_schedule
from nnapi_shim.toolkit.interpreters import (
    Kernels,
    offer,
    open_delegated,
    open_plain,
    run,
    subgraph_digests,
)
from nnapi_shim.toolkit.writer import TensorSpec
from tests.support.tflite import (
    COMPOSITE,
    GraphWriter,
    check_model,
    constant,
    keep_on_host,
    tensor,
    weights,
    write_model,
)

ROW = (2, 4)


def row():
    return TensorSpec(ROW)


def call(graph, callee, inputs, outputs=None, name="test.op", attributes=b""):
    return graph.add(
        COMPOSITE,
        inputs,
        outputs or row(),
        name=name,
        decomposition_subgraph_index=callee,
        composite_attributes=list(attributes),
    )


def chain(*callees):
    graph = GraphWriter([tensor(ROW)])
    [x] = graph.inputs
    for callee in callees:
        x = call(graph, callee, [x])
    return graph.returning(x)


def body(op="ADD", operand=1.5, **options):
    graph = GraphWriter([row()])
    return graph.returning(graph.add(op, [*graph.inputs, constant(operand)], row(), **options))


def declined_body():
    graph = GraphWriter([row()])
    x = graph.add("TANH", graph.inputs, row())
    return graph.returning(keep_on_host(graph, x, row()))


def claims_of(*graphs, **options):
    interpreter, claims = offer(write_model(*graphs), 1, options)
    claims[0].interpreter = interpreter  # They are good only while it lives.
    return claims


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_ends_of_a_body_count_in_their_own_order(order):
    """Neither the tensors' indices, their types nor the order of their use tell it."""

    class Reordered(GraphWriter):
        @property
        def tensors(self):
            return list(dict.fromkeys((a, b, c, *results)))

    a, b, c = ends = [row() for _ in order]
    inner = Reordered([ends[i] for i in order])
    results = [inner.add("SUB", pair, row()) for pair in ([a, b], [b, c], [a, c])]
    inner.returning(*(results[i] for i in order))
    graph = GraphWriter([tensor(ROW) for _ in order])
    graph.returning(*call(graph, 1, graph.inputs, [row() for _ in order]))
    outer, absorbed = check_model(graph, inner)
    assert outer.nodes[0].composite == "test.op"
    assert absorbed.is_absorbed


def test_unread_scalar_repeated_and_constant_arguments():
    _unread, x, scale, y, bias = specs = [row(), row(), TensorSpec(()), row(), row()]
    inner = GraphWriter(specs)
    product = inner.add("MUL", [inner.add("MUL", [x, scale], row()), y], row())
    inner.returning(inner.add("SUB", [product, bias], row()))
    graph = GraphWriter([tensor(ROW), tensor(ROW), tensor(())])
    a, b, factor = graph.inputs
    first = call(graph, 1, [a, b, factor, b, weights(ROW)])
    second = call(graph, 1, [a, first, graph.add("NEG", [factor], TensorSpec(())), a, b])
    check_model(graph.returning(call(graph, 1, [a, second, constant(3.0), b, a])), inner)


def test_a_result_that_is_an_argument_a_constant_or_another_result():
    inner = GraphWriter([row()])
    y, fixed = inner.add("NEG", inner.inputs, row()), weights(ROW)
    inner.returning(y, *inner.inputs, fixed, y)
    graph = GraphWriter([tensor(ROW)])
    graph.returning(*call(graph, 1, graph.inputs, [row() for _ in range(4)]))
    check_model(graph, inner, expected=lambda x: [-x, x, fixed.value, -x])


def test_nested_composites():
    reports = check_model(chain(2, 1), body("MUL"), chain(3, 1), body())
    assert [report.is_absorbed for report in reports] == [False, True, True, True]


def test_of_calls_that_nest_too_deep_the_host_makes_the_outer_ones():
    graphs = [*(chain(depth + 1) for depth in range(18)), body()]
    reports = check_model(*graphs, declined=[COMPOSITE] * 2, runs=1)
    assert reports[0].declined[0].reason == "its calls nest past the limit of 16"


def test_only_equal_bodies_are_one():
    bodies = [
        body(),
        body(),
        body(operand=2.5),
        body("MUL"),
        body(fused_activation_function="RELU"),
    ]
    bodies += [chain(1), chain(2), chain(3)]
    graphs = chain(*range(1, 9)), *bodies
    check_model(*graphs)
    found = [node.bodies for node in claims_of(*graphs)[0].nodes]
    assert [found.index(each) for each in found] == [0, 0, 2, 3, 4, 5, 5, 7]


def test_bodies_that_differ_only_in_large_weights():
    def dense(seed):
        graph = GraphWriter([TensorSpec((1, 64))])
        operands = [*graph.inputs, weights((64, 64), seed=seed), None]
        return graph.returning(graph.add("FULLY_CONNECTED", operands, TensorSpec((1, 64))))

    graph = GraphWriter([tensor((1, 64))])
    results = [call(graph, callee, graph.inputs, TensorSpec((1, 64))) for callee in (1, 2)]
    check_model(graph.returning(*results), dense(1), dense(2))


def test_one_body_serves_several_shapes_and_follows_a_resize():
    graph = GraphWriter([tensor(ROW), tensor((3,))])
    graph.returning(*(call(graph, 1, [x], TensorSpec(x.shape)) for x in graph.inputs))
    shapes = [[(5, 4), (7,)], [(3,), (2, 2, 2)]]
    check_model(graph, body(), shapes=shapes, expected=lambda *xs: [x + 1.5 for x in xs])


def test_a_composite_stays_with_the_host_if_a_node_of_its_body_does():
    declined = [COMPOSITE, "ADD", COMPOSITE]
    outer, inner, nested, other = check_model(
        chain(2, 3), declined_body(), chain(1), body(), declined=declined
    )
    assert "in its body, node 1 (ADD): it has a fused TANH" in outer.declined[0].reason
    assert (len(inner.partitions), nested.is_absorbed, other.is_absorbed) == (1, False, True)


def test_a_body_that_the_host_calls_too_is_still_delegated():
    graph = GraphWriter([tensor(ROW), tensor([1], "bool")])
    x, flag = graph.inputs
    branches = {"then_subgraph_index": 1, "else_subgraph_index": 2}
    graph.returning(graph.add("IF", [flag, call(graph, 1, [x])], row(), **branches))
    reports = check_model(graph, body(), declined_body(), declined=["IF", "ADD"], runs=4)
    assert [len(report.partitions) for report in reports] == [1, 1, 1]


def test_a_body_is_compiled_only_if_the_host_prepares_it():
    claims = claims_of(chain(1, 2), body(), declined_body())
    claims[0].interpreter.allocate_tensors()
    [dormant] = claims[1].dormant
    assert dormant.translation is None


@pytest.mark.parametrize("second", [body, declined_body])
def test_under_compiled_model(tmp_path, second):
    content, path = (
        write_model(chain(1, 2), body("MUL"), second(), signatures={"run": 0}),
        tmp_path / "m",
    )
    path.write_bytes(content)
    model = CompiledModel.from_file(str(path), environment=nnapi_shim.litert_environment())
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    x = np.arange(8, dtype=np.float32).reshape(ROW) / 8
    inputs[0].write(x)
    model.run_by_index(0, inputs, outputs)
    [desired] = run(open_plain(content, Kernels.REFERENCE), [x])
    np.testing.assert_allclose(outputs[0].read(8, np.float32), desired.ravel(), 1e-5)
    assert model.is_fully_accelerated() == (second is body)


def test_a_body_that_is_a_signature_too_still_runs():
    content = write_model(chain(1), body(), signatures={"outer": 0, "inner": 1})
    interpreter, _ = open_delegated(content)
    x = np.ones(ROW, np.float32)
    assert (interpreter.get_signature_runner("inner")(input0=x)["output0"] == 2.5).all()


def test_a_body_that_reads_its_argument_at_another_scale_stays_with_the_host():
    inner = GraphWriter([TensorSpec(ROW, "int8", scale=0.5)])
    inner.returning(inner.add("DEQUANTIZE", inner.inputs, row()))
    graph = GraphWriter([tensor(ROW, "int8", scale=0.25)])
    graph.returning(call(graph, 1, graph.inputs))
    outer, _ = check_model(graph, inner, declined=[COMPOSITE])
    assert "another type in its body" in outer.declined[0].reason


def test_a_call_that_does_not_fit_its_body_is_declined():
    graph = GraphWriter([tensor(ROW)])
    graph.returning(call(graph, 1, graph.inputs * 2))
    [reason] = claims_of(graph, body())[0].reasons.values()
    assert reason == "the host does not show a body with so many inputs and outputs"
    [reason] = claims_of(chain(1), chain(1))[0].reasons.values()
    assert "it calls itself" in reason


def rms_norm(attributes):
    x, gain = specs = [row(), TensorSpec(ROW[1:])]
    inner, column = GraphWriter(specs), (ROW[0], 1)
    squares = inner.add("MUL", [x, x], row())
    mean = inner.add("MEAN", [squares, constant([1])], TensorSpec(column), keep_dims=True)
    shifted = inner.add("ADD", [mean, constant(2.0**-10)], TensorSpec(column))
    scaled = inner.add("MUL", [x, inner.add("RSQRT", [shifted], TensorSpec(column))], row())
    inner.returning(inner.add("MUL", [scaled, gain], row()))
    graph = GraphWriter([tensor(ROW)])
    arguments = [*graph.inputs, weights(ROW[1:])]
    return graph.returning(call(graph, 1, arguments, None, "odml.rms_norm", attributes)), inner


def test_a_known_composite_becomes_a_primitive():
    graphs = rms_norm(flexbuffers.Dumps({"epsilon": 2.0**-10}))
    check_model(*graphs)
    claims = claims_of(*graphs)
    described = description.describe(claims[0].partitions[0])
    assert [node.op.split("(")[0] for node in described.optimized.nodes] == ["Norm"]


@pytest.mark.parametrize(
    "attributes",
    [b"abc", flexbuffers.Dumps({"blob": b"\xff"}), flexbuffers.Dumps({"long": "x" * 5000})],
    ids=["damaged", "blob", "long"],
)
def test_attributes_are_only_hints(attributes):
    check_model(*rms_norm(attributes))


def test_a_schedule_for_the_nodes_of_a_body_still_applies(tmp_path):
    content, path = write_model(chain(1, 2), body(), body("MUL")), tmp_path / "schedule.json"
    outer, first, second = subgraph_digests(content)
    schedule = {outer: {}, first: {0: ON_CPU}, second: {}}
    path.write_bytes(format_schedule(schedule, {(first, 0): "ADD"}, None))
    _, reports = open_delegated(content, schedule=path)
    assert [node.index for node in reports[0].declined] == [0]
    assert (len(reports[1].partitions), reports[2].is_absorbed) == (1, True)


def test_xnnpack_may_follow():
    content, x = write_model(chain(1, 2), body(), declined_body()), np.ones(ROW, np.float32)
    interpreter, _ = open_delegated(content, rest=Kernels.DEFAULT)
    [actual], [desired] = run(interpreter, [x]), run(open_plain(content, Kernels.REFERENCE), [x])
    np.testing.assert_allclose(actual, desired, 1e-6)

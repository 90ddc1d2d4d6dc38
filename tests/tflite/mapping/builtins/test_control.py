"""IF and WHILE, under the delegate and with no host."""

import numpy as np
import pytest

from nnapi_shim import Session
from nnapi_shim.tflite.plugin import description
from nnapi_shim.toolkit.interpreters import Kernels, offer, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import TensorSpec
from tests.support.subgraphs import (
    ROW,
    below,
    branch,
    counted_loop,
    counter,
    function,
    loop,
    next_turn,
    row,
    unary,
)
from tests.support.tflite import (
    HOSTS,
    GraphWriter,
    assert_close,
    check_model,
    constant,
    keep_on_host,
    result,
    tensor,
    weights,
    write_model,
)


def identity():
    return function([row()], lambda g, x: [x])


def tanh(graph, x):
    return graph.add("TANH", [x], row())


def doubled(graph, x):
    return graph.add("CONCATENATION", [x, x], row((2, 4)))


def choice(*arguments, flag=(), **branches):
    graph = GraphWriter([tensor(flag, "bool"), *(x for x in arguments if x.value is None)])
    return graph.returning(branch(graph, graph.inputs[0], arguments, result(), **branches))


@pytest.mark.parametrize("flag", [(), (1,), (1, 1)])
def test_an_if_runs_in_one_plan_with_its_branches(flag):
    graphs = choice(tensor(ROW), flag=flag), unary("TANH"), identity()
    reports = check_model(*graphs, runs=6, shapes=[[flag, (3, 4)]] * 4, minds_speed=True)
    assert [report.is_absorbed for report in reports] == [False, True, True]


def test_branches_that_have_only_constants():
    check_model(choice(weights(ROW)), unary("TANH"), identity(), runs=6)


def test_weights_that_are_passed_to_a_branch_are_its_constants():
    """A dynamic-range layer cannot run otherwise."""

    def dense(activation):
        def compute(g, x, matrix):
            options = {"fused_activation_function": activation}
            return [g.add("FULLY_CONNECTED", [x, matrix, None], row((1, 8)), **options)]

        return function([row(), TensorSpec((8, 4), "int8", 0.01)], compute)

    matrix = weights((8, 4), "int8", scale=0.01)

    def expected(flag, x):
        y = x @ matrix.value.T * np.float32(0.01)
        return [np.maximum(y, 0) if flag else y]

    graphs = choice(tensor(ROW), matrix), dense("RELU"), dense("NONE")
    check_model(*graphs, runs=6, expected=expected, tolerance=2e-2)


def test_one_branch_with_other_constants_in_each_call():
    graph = GraphWriter([tensor((), "bool"), tensor(ROW)])
    flag, x = graph.inputs
    for seed in range(2):
        x = branch(graph, flag, [x, weights(ROW, seed=seed)], row())
    branches = (
        function([row(), row()], lambda g, *xs, op=op: [g.add(op, xs, row())])
        for op in ("ADD", "MUL")
    )
    check_model(graph.returning(x), *branches, runs=6)


@pytest.mark.parametrize("host", HOSTS)
def test_a_branch_that_cannot_take_its_shapes_fails_only_if_it_runs(host):
    def of(op, operand):
        return function([row((4, 3))], lambda g, x: [g.add(op, [x, constant(operand)], row((3,)))])

    def first_column(g, x):
        flat = g.add("RESHAPE", [x, constant([12])], row((12,)))
        return [g.add("SLICE", [flat, constant([0]), constant([3])], row((3,)))]

    graph = choice(tensor((4, 3)))
    graph.outputs[0].shape = (3,)
    content = write_model(graph, function([row((4, 3))], first_column), of("SUM", [0]))
    interpreter, reports = open_delegated(content, host=HOSTS[host])
    assert not reports[0].declined

    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    assert run(interpreter, [np.array(False), x[:2]])[0].tolist() == [3, 5, 7]
    with pytest.raises(RuntimeError, match=r"RESHAPE \(node 0\)"):
        run(interpreter, [np.array(True), x[:2]])
    assert run(interpreter, [np.array(True), x])[0].tolist() == [0, 1, 2]


def test_an_if_stays_with_the_host_if_a_node_of_a_branch_does():
    partly = function([row()], lambda g, x: [keep_on_host(g, tanh(g, x), row())])
    reports = check_model(
        choice(tensor(ROW)), partly, unary("RELU"), declined=["IF", "ADD"], runs=6
    )
    assert "in its body, node 1 (ADD)" in reports[0].declined[0].reason
    assert [len(report.partitions) for report in reports] == [0, 1, 1]


@pytest.mark.parametrize("turns", [0, 1, 5])
def test_a_counted_loop_runs_in_one_plan(turns):
    graphs = counted_loop(turns, tanh)
    check_model(*graphs, shapes=[[(3, 4)]], minds_speed=True)
    _interpreter, claims = offer(write_model(*graphs), 1, {})
    described = description.describe(claims[0].partitions[0])
    assert any(node.op.startswith("While") for node in described.optimized.nodes)


def test_a_loop_that_swaps_its_values_and_passes_others_on():
    def state():
        return [counter(), row(), row(), row(), row()]

    def turn(g, i, a, b, fixed, given):
        total = g.add("ADD", [g.add("MUL", [a, fixed], row()), given], row())
        return next_turn(g, i), b, total, fixed, given

    graph = GraphWriter([tensor(ROW), tensor(ROW)])
    x, y = graph.inputs
    graph.returning(*loop(graph, [constant(0), x, x, weights(ROW), y], state()))
    check_model(graph, below(3, state()), function(state(), turn), minds_speed=True)


def test_a_loop_in_a_branch_in_a_loop():
    def turn(g, x):
        total = g.add("SUM", [x, constant([0, 1])], TensorSpec(()))
        flag = g.add("GREATER", [total, constant(0.0)], TensorSpec((), "bool"))
        return branch(g, flag, [x], row(), then=3, otherwise=4)

    inner = function([row()], lambda g, x: loop(g, [constant(0), x], [counter(), row()], 5, 6)[1:])
    _, condition, body = counted_loop(2, lambda g, x: g.add("SUB", [x, constant(0.3)], row()))
    graphs = *counted_loop(4, turn), inner, unary("NEG"), condition, body
    check_model(*graphs, runs=4, minds_speed=True)


def test_the_loop_timeout_does_not_bound_the_hosts_loops():
    graphs = counted_loop(20_000, lambda g, x: g.add("NEG", [x], row()))
    check_model(*graphs, runs=1, max_execution_loop_timeout_duration_ns=1)


@pytest.mark.parametrize("turn", [tanh, doubled])
def test_with_no_host_data_may_decide_the_turns_and_shapes(turn):
    content = write_model(*counted_loop(4, turn, tensor((), "int32")))
    session, plain = Session(content), open_plain(content, Kernels.REFERENCE)
    for start in (0, 4, 2, 0):
        feed = [np.float32([[1, -2, 0.5, start]]), np.array(start, np.int32)]
        [actual] = session.run(feed).values()
        assert_close(actual, run(plain, feed)[0])


def test_with_no_host_branches_may_differ_in_shape():
    graph = choice(tensor(ROW))
    graph.outputs[0].shape = ROW
    session = Session(write_model(graph, function([row()], lambda *x: [doubled(*x)]), identity()))
    x = np.float32([[1, 2, 3, 4]])
    for flag in (True, False, True):
        [actual] = session.run([np.array(flag), x]).values()
        assert_close(actual, np.concatenate([x] * (1 + flag)))

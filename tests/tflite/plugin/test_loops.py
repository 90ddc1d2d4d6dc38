"""Which loops the delegate takes, and what it does with the bodies of the others."""

import pytest

from nnapi_shim.toolkit.writer import TensorSpec
from tests.support.subgraphs import (
    branch,
    counted_loop,
    counter,
    function,
    loop,
    next_turn,
    row,
)
from tests.support.tflite import GraphWriter, check_model, constant, tensor, weights


def start():
    return tensor((), "int32", low=0, high=2)


def tanh(graph, x):
    return graph.add("TANH", [x], row())


@pytest.mark.parametrize("kept_executions", [0, 1, 4])
def test_a_loop_that_an_input_starts_stays_with_the_host(kept_executions):
    options = {"max_execution_cache_size": kept_executions}
    reports = check_model(*counted_loop(5, tanh, start()), declined=["WHILE"], runs=3, **options)
    assert "data decides how many turns" in reports[0].declined[0].reason
    assert [len(report.partitions) for report in reports] == [0, 1, 1]


def test_a_shape_may_give_the_number_of_turns():
    def state():
        return [counter(), counter(), row((3, 4))]

    graph = GraphWriter([tensor((3, 4))])
    sizes = graph.add("SHAPE", graph.inputs, TensorSpec((2,), "int32"), out_type="int32")
    rows = graph.add("GATHER", [sizes, constant(0)], counter())
    graph.returning(loop(graph, [constant(0), rows, *graph.inputs], state())[2])
    condition = function(state(), lambda g, i, n, x: [g.add("LESS", [i, n], row((), dtype="bool"))])
    body = function(state(), lambda g, i, n, x: [next_turn(g, i), n, tanh(g, x)])
    check_model(graph, condition, body, shapes=[[(7, 4)], [(1, 4)]], minds_speed=True)


def test_a_counter_that_data_advances_is_no_count():
    def turn(g, i, x):
        step = g.add("ARG_MAX", [x, constant(1)], TensorSpec((1,), "int32"), output_type="int32")
        step = g.add("RESHAPE", [step, constant([], "int32")], counter())
        return g.add("ADD", [next_turn(g, i), step], counter()), tanh(g, x)

    main, condition, _ = counted_loop(9, tanh)
    check_model(main, condition, function([counter(), row()], turn), declined=["WHILE"])


def test_a_branch_with_such_a_loop_stays_too():
    graph = GraphWriter([tensor((), "bool"), tensor((1, 4)), start()])
    graph.returning(branch(graph, graph.inputs[0], graph.inputs[1:], row(), 3, 3))
    _, condition, body = counted_loop(5, tanh)
    inner = function([row(), counter()], lambda g, x, i: loop(g, [i, x], [counter(), row()])[1:])
    check_model(graph, condition, body, inner, declined=["IF", "WHILE"])


def test_in_the_hosts_loop_only_partitions_that_pay_are_taken():
    def dense(g, x):
        wide = g.add("FULLY_CONNECTED", [x, weights((512, 4)), None], row((1, 512)))
        return tanh(g, g.add("FULLY_CONNECTED", [wide, weights((4, 512)), None], row()))

    light = ["WHILE", "LESS", "ADD", "TANH"]
    reports = check_model(*counted_loop(3, tanh, start()), declined=light, minds_speed=True)
    assert "costs more than it saves" in reports[1].declined[0].reason
    graphs = counted_loop(3, dense, start())
    check_model(*graphs, declined=light[:2], minds_speed=True, tolerance=1e-3)


@pytest.mark.parametrize(("width", "pays"), [(10, False), (1024, True)])
def test_beside_the_hosts_loop_only_partitions_that_pay_are_taken(width, pays):
    main, *bodies = counted_loop(3, tanh, start())
    operands = [main.outputs[-1], weights((width, 4)), None]
    main.returning(main.add("FULLY_CONNECTED", operands, row((1, width))))
    declined = ["WHILE", *([] if pays else ["FULLY_CONNECTED"]), "LESS", "ADD", "TANH"]
    check_model(main, *bodies, declined=declined, minds_speed=True)

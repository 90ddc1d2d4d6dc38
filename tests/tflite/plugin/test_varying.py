"""Nodes whose shapes data decides stay with the host, and the fixed part around them is ours."""

import pytest

from nnapi_shim.toolkit.writer import TensorSpec
from tests.support.subgraphs import below, branch, counter, function, loop, next_turn, row
from tests.support.tflite import (
    GraphWriter,
    check_model,
    constant,
    given,
    keep_on_host,
    one_op,
    result,
    tensor,
    weights,
)


def check(*graphs, **arguments):
    return check_model(*graphs, minds_speed=True, runs=3, **arguments)


def spec(*sizes, dtype="float32", tells=True):
    """-1 is an open size, if the file tells."""
    return TensorSpec(tuple(map(abs, sizes)), dtype, signature=sizes if tells else None)


@pytest.mark.parametrize("tells", [True, False])
def test_a_mask_and_what_follows_until_the_file_fixes_the_sizes(tells):
    g = GraphWriter([tensor((20, 4)), tensor((20,))])
    kept = g.add("GREATER", [g.inputs[1], constant([0.0])], spec(20, dtype="bool"))
    places = g.add("WHERE", [kept], spec(-1, 1, dtype="int64", tells=tells))
    x = g.add(
        "GATHER_ND", [g.add("TANH", g.inputs[:1], spec(20, 4)), places], spec(-1, 4, tells=tells)
    )
    total = g.add("SUM", [g.add("NEG", [x], spec(-1, 4, tells=tells)), constant([0])], spec(4))
    g.returning(g.add("LOGISTIC", [total], spec(4)))
    declined = ["WHERE", "GATHER_ND", "NEG", "SUM"] + ["LOGISTIC"] * (not tells)
    [report] = check(g, declined=declined)
    assert report.declined[0].reason == "data decides the shape of a result, or a setting"
    assert report.declined[2].reason.endswith("depends on data, through node 1 (WHERE)")


def test_a_k_that_comes_at_run_time():
    g = GraphWriter([tensor((1, 9)), tensor((), "int32", low=1, high=9)])
    results = [spec(1, -1), spec(1, -1, dtype="int32")]
    best, _ = g.add("TOPK_V2", [g.add("TANH", g.inputs[:1], spec(1, 9)), g.inputs[1]], results)
    check(g.returning(g.add("NEG", [best], spec(1, -1))), declined=["TOPK_V2", "NEG"])


def test_the_result_of_a_node_that_only_the_host_has():
    g = GraphWriter([tensor((9,), "int32", low=0, high=9)])
    distinct, _ = g.add(
        "UNIQUE", g.inputs, [result("int32"), result("int32")], idx_out_type="int32"
    )
    check(g.returning(g.add("NEG", [distinct], result("int32"))), declined=["UNIQUE", "NEG"])


def test_a_shape_from_another_partition_is_not_data():
    g = GraphWriter([tensor((2, 6))])
    sizes = g.add("SHAPE", g.inputs, result("int32"), out_type="int32")
    flat = g.add("RESHAPE", [*g.inputs, constant([-1])], result())
    y = g.add("RESHAPE", [keep_on_host(g, flat), sizes], result())
    check(g.returning(g.add("NEG", [y], result())), declined=["ADD"], shapes=[[(5, 3)]])


def test_a_slice_that_only_moves_is_ours():
    check(one_op("SLICE", [tensor((9,)), given([3]), constant([2])], result()))


def test_a_node_that_only_numpy_has():
    inputs = [weights((3, 2)), tensor((4, 2), "int32"), weights((4,))]
    graph = one_op("LSH_PROJECTION", inputs, result("int32"), type="DENSE")
    [report] = check(graph, declined=["LSH_PROJECTION"])
    assert "only nnapi-reference" in report.declined[0].reason


def test_branches_of_different_shapes_are_delegated_on_their_own():
    g = GraphWriter([tensor((), "bool"), tensor((1, 4))])
    g.returning(g.add("NEG", [branch(g, g.inputs[0], g.inputs[1:], result())], result()))
    longer = function([row()], lambda g, x: [g.add("CONCATENATION", [x, x], row((2, 4)))])
    reports = check(
        g, longer, function([row()], lambda g, x: [g.add("TANH", [x], row())]), declined=["IF"]
    )
    assert [len(report.partitions) for report in reports] == [1, 1, 1]


@pytest.mark.parametrize("differs", [False, True])
def test_branches_are_compared_at_more_than_a_placeholder(differs):
    def other(g, x):
        if differs:
            return [g.add("SUM", [x, constant([0])], spec(1, 4), keep_dims=True)]
        return [g.add("NEG", [x], spec(-1, 4))]

    g = GraphWriter([tensor((), "bool"), tensor((1, 4), signature=(-1, 4))])
    g.returning(branch(g, g.inputs[0], g.inputs[1:], spec(-1, 4)))
    tanh = function([spec(-1, 4)], lambda g, x: [g.add("TANH", [x], spec(-1, 4))])
    graphs = g, tanh, function([spec(-1, 4)], other)
    check(*graphs, declined=["IF"] * differs, shapes=[[(), (3, 4)]] * 4)


def test_of_a_growing_loop_we_take_the_layers_whose_sizes_are_fixed():
    def state():
        return [counter(), spec(1, 256), spec(-1, 256)]

    def turn(g, i, x, past):
        past = g.add("CONCATENATION", [past, x], spec(-1, 256))
        mean = g.add("MEAN", [past, constant([0])], spec(1, 256), keep_dims=True)
        y = g.add(
            "FULLY_CONNECTED", [mean, weights((256, 256), low=-0.1, high=0.1), None], spec(1, 256)
        )
        return next_turn(g, i), g.add("TANH", [y], spec(1, 256)), past

    g = GraphWriter([tensor((1, 256))])
    past = loop(g, [constant(0), *g.inputs * 2], state())[2]
    g.returning(g.add("NEG", [past], spec(-1, 256)))
    declined = ["WHILE", "NEG", "LESS", "CONCATENATION", "MEAN"]
    check(g, below(4, state()), function(state(), turn), declined=declined)

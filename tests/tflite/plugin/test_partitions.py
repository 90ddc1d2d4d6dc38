"""Graphs that we share with the host: partitions, subgraphs, variables and state."""

import numpy as np
import pytest

from nnapi_shim.tflite.mapping.builtins.table import TABLE, Entry
from nnapi_shim.tflite.model.refusals import Unsupported
from nnapi_shim.tflite.plugin import partition
from nnapi_shim.toolkit import samples
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.tflite import (
    HOSTS,
    GraphWriter,
    assert_close,
    check_declined,
    check_model,
    draw,
    keep_on_host,
    one_op,
    preview,
    result,
    tensor,
)


def chain(*lengths):
    """Runs of so many nodes that we take, with one between them that we do not."""
    graph = GraphWriter()
    x = graph.input(tensor((2, 5)))
    for number, length in enumerate(lengths):
        x = keep_on_host(graph, x) if number else x
        for _ in range(length):
            x = graph.add("TANH", [x], result())
    return graph.returning(x)


@pytest.mark.parametrize(
    ("limit", "sizes"), [(None, [1, 3, 2, 1]), (-1, [1, 3, 2, 1]), (2, [3, 2])]
)
def test_a_limit_keeps_the_largest_partitions(limit, sizes):
    declined = ["ADD"] * 3 if limit != 2 else ["TANH", "ADD", "ADD", "ADD", "TANH"]
    graph = chain(1, 3, 2, 1)
    [report] = check_model(graph, declined=declined, max_number_delegated_partitions=limit)
    assert [len(nodes) for nodes in report.partitions] == sizes


def test_of_many_partitions_only_those_that_pay_are_taken():
    check_model(chain(1, 1, 1), declined=["ADD"] * 2, minds_speed=True)
    graph = chain(*[1] * 20, 8)
    [report] = check_model(graph, declined=["TANH", "ADD"] * 20, minds_speed=True)
    assert "costs more than it saves" in report.declined[0].reason


def test_beside_many_nodes_of_the_hosts_even_one_partition_must_pay():
    check_model(chain(1, *[0] * 16), declined=["ADD"] * 16, minds_speed=True)
    check_model(chain(1, *[0] * 17), declined=["TANH"] + ["ADD"] * 17, minds_speed=True)
    check_model(chain(8, *[0] * 17), declined=["ADD"] * 17, minds_speed=True)


def test_outputs_that_also_feed_other_nodes_and_nodes_that_feed_none():
    graph = GraphWriter()
    x = graph.input(tensor((2, 5)))
    a = graph.add("TANH", [x], result())
    b = graph.add("MUL", [a, a], result())
    c = keep_on_host(graph, b)
    graph.add("RELU", [c], result())
    check_model(graph.returning(a, c, x, b, a), declined=["ADD"])


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (one_op("BUCKETIZE", [tensor([3])], result("int32"), boundaries=[0.0]), "no NNAPI mapping"),
        (one_op("MUL", [tensor([3], "uint32", low=0)] * 2, result("uint32")), "type uint32"),
    ],
)
def test_reasons(graph, reason):
    check_declined(graph, reason)


def test_a_custom_op_is_not_mistaken_for_the_builtin_of_its_name():
    graph = one_op("RELU", [tensor([3])], TensorSpec((3,)), custom_options=b"")
    [report] = preview(write_model(graph), {})
    assert report.declined[0].reason == "this custom op has no NNAPI mapping"


def test_a_fault_in_a_mapping_leaves_the_node_to_the_host_but_fails_a_test(monkeypatch, faults):
    monkeypatch.setitem(TABLE, "TANH", Entry(lambda builder, node: node.operands[9]))
    graph = unary_graph("TANH")
    interpreter, [report] = open_delegated(write_model(graph))
    assert "IndexError" in report.declined[0].reason
    x = np.ones((2, 3), np.float32)
    assert_close(run(interpreter, [x])[0], np.tanh(x))
    with pytest.raises(AssertionError, match="a fault of the delegate's"):
        check_declined(graph, "IndexError")
    faults.clear()


def test_only_the_node_that_will_not_compile_is_left(monkeypatch):
    real = partition.Partition.compile

    def compile_all_but_relu(self, **options):
        if any(node.name == "RELU" for node in self.nodes):
            raise Unsupported("out of luck")
        real(self, **options)

    monkeypatch.setattr(partition.Partition, "compile", compile_all_but_relu)
    graph = chain(2)
    y = graph.add("TANH", [graph.add("RELU", graph.outputs, result())], result())
    [report] = check_model(graph.returning(y), declined=["RELU"])
    assert report.declined[0].reason == "out of luck"


def unary_graph(op):
    return one_op(op, [tensor((2, 3))], TensorSpec((2, 3)))


@pytest.mark.parametrize("host", HOSTS)
def test_several_signatures(host):
    graphs = unary_graph("TANH"), unary_graph("RELU")
    content = write_model(*graphs, signatures={"tanh": 0, "relu": 1})
    interpreter, reports = open_delegated(content, host=HOSTS[host])
    assert [len(report.partitions) for report in reports] == [1, 1]
    for shape in [(2, 3), (5, 1, 2)]:
        x = draw(np.random.default_rng(0), shape, "float32")
        for name, expected in [("tanh", np.tanh(x)), ("relu", np.maximum(x, 0))]:
            assert_close(interpreter.get_signature_runner(name)(input0=x)["output0"], expected)


@pytest.mark.parametrize("host", HOSTS)
def test_state_can_be_read_set_reset_and_resized(host):
    content = samples.lstm(steps=3, units=8)
    ours, [report] = open_delegated(content, host=HOSTS[host])
    assert not report.declined
    theirs = open_plain(content, Kernels.REFERENCE)
    states = [d["index"] for d in theirs.get_tensor_details() if tuple(d["shape"]) == (1, 8)]
    rng = np.random.default_rng(0)

    def compare(batch=1):
        x = draw(rng, (batch, 3, 80), "float32")
        assert_close(run(ours, [x])[0], run(theirs, [x])[0])
        for index in states:
            assert_close(ours.get_tensor(index), theirs.get_tensor(index))

    compare()
    compare()
    for interpreter in (ours, theirs):
        interpreter.set_tensor(states[1], np.full((1, 8), 0.5, np.float32))
    compare()
    for interpreter in (ours, theirs):
        interpreter.reset_all_variables()
    compare()
    with pytest.raises(RuntimeError, match="UNIDIRECTIONAL_SEQUENCE_LSTM"):
        run(ours, [np.zeros((2, 3, 80), np.float32)])
    for interpreter in (ours, theirs):
        for index in states:
            interpreter.resize_tensor_input(index, [2, 8])
        interpreter.resize_tensor_input(0, [2, 3, 80])
        interpreter.allocate_tensors()
    compare(batch=2)


@pytest.mark.parametrize("host", HOSTS)
def test_xnnpack_takes_what_we_leave(host):
    graph = chain(1, 1)
    y = graph.add("BUCKETIZE", graph.outputs, result("int32"), boundaries=[-0.5, 0.0, 0.3, 0.6])
    check_model(graph.returning(y), declined=["ADD", "BUCKETIZE"])
    content = write_model(graph)
    options = {"max_number_delegated_partitions": 1}
    ours, _ = open_delegated(content, host=HOSTS[host], rest=Kernels.DEFAULT, **options)
    theirs = open_plain(content, Kernels.REFERENCE)
    for shape in [(2, 5), (3, 4), (2, 5)]:
        x = draw(np.random.default_rng(0), shape, "float32")
        assert_close(run(ours, [x])[0], run(theirs, [x])[0])

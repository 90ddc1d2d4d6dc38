"""A node past one of our limits, or one that there is no memory for, stays with the host."""

import gc

import numpy as np
import pytest

from nnapi_shim.tflite.plugin import host
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.writer import write_model
from tests.support.memory import GIGABYTE, capped, in_a_process
from tests.support.tflite import (
    GraphWriter,
    check_declined,
    check_model,
    constant,
    one_op,
    preview,
    result,
    tensor,
)


def test_a_rank_past_the_limit():
    check_declined(one_op("ABS", [tensor((1,) * 12 + (3,))], result()), "the limit is 12")


def negations(count):
    graph = GraphWriter()
    x = graph.input(tensor((2,)))
    for _ in range(count):
        x = graph.add("NEG", [x], tensor((2,)))
    return graph.returning(x)


def test_the_operations_past_the_limit(monkeypatch):
    monkeypatch.setattr("nnapi_shim.abi.model.MAX_OPERATIONS", 3)
    [report] = check_model(negations(5), declined=["NEG", "NEG"])
    assert "the limit of 3 operations" in report.declined[0].reason


@pytest.mark.parametrize(("noun", "count"), [("nodes", 5), ("tensors", 6)])
def test_a_subgraph_past_a_limit_stays_with_the_host_unread(monkeypatch, capfd, noun, count):
    monkeypatch.setitem(host._LIMITS, noun, count)
    [report] = check_model(negations(5))
    assert len(report.partitions) == 1

    monkeypatch.setitem(host._LIMITS, noun, count - 1)
    interpreter, [report] = open_delegated(write_model(negations(5)))
    assert report.nodes == ()
    assert run(interpreter, [np.float32([1, -2])])[0].tolist() == [-1, 2]
    assert f"it has {count} {noun}; the limit is {count - 1}" in capfd.readouterr().err


def test_a_parameter_past_the_limit():
    graph = one_op("SUM", [tensor((2, 3)), constant(np.ones(5000, np.int32))], result())
    check_declined(graph, "over the limit of 4097 elements")


def test_a_tensor_past_the_limit():
    """The host maps its 4 GiB, and touches one row."""
    x, y = tensor((2**15 + 1, 2**15)), result()
    y.shape = (1, 2)
    content = write_model(one_op("SLICE", [x, constant([2**15, 0]), constant([1, 2])], y))
    with capped():
        [report] = preview(content, {})
    assert "over the limit of 4294967295 bytes" in report.declined[0].reason

    interpreter, _ = open_delegated(content)
    interpreter.tensor(interpreter.get_input_details()[0]["index"])()[-1, :2] = 3, 4
    interpreter.invoke()
    assert interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist() == [[3, 4]]


def load_without_and_with_room():
    x, y, ones = tensor((1, 4096)), result(), np.ones((4096, 4096), np.float32)
    y.shape = x.shape
    content = write_model(one_op("FULLY_CONNECTED", [x, constant(ones), constant(ones[0])], y))
    for room, reasons in ((ones.nbytes // 2, 1), (GIGABYTE, 0)):
        gc.collect()  # Garbage that is freed under the cap would make room.
        with capped(room):
            interpreter, [report] = open_delegated(content)
        assert ["out of memory" in node.reason for node in report.declined] == [True] * reasons
        assert (run(interpreter, [ones[:1]])[0] == 4097).all()


def test_weights_that_there_is_no_memory_to_pack():
    in_a_process(load_without_and_with_room)


@pytest.mark.parametrize("start", ["", "a"])
def test_the_host_does_not_cut_a_long_message_within_a_character(tmp_path, start):
    graph = one_op("ABS", [tensor((2,))], result())
    graph.outputs[0].shape = (2,)
    with pytest.raises((RuntimeError, ValueError), match="ééé") as raised:
        open_delegated(write_model(graph), schedule=tmp_path / (start + "é" * 1000))
    assert not isinstance(raised.value, UnicodeError)

"""`array[i] = row`, as the converter spells it, runs without a shape that depends on `i`."""

import numpy as np
import pytest

from nnapi_shim.tflite.mapping.tensor_arrays import RowWrite
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.writer import write_model
from tests.support.tflite import (
    GraphWriter,
    assert_close,
    at_any_speed,
    check_model,
    constant,
    result,
    tensor,
)


def row_write(skipped=1, rows=1, returns_head=False):
    index = tensor((), "int32", low=1, high=6)
    graph = GraphWriter([tensor((9, 2, 3)), tensor((rows, 2, 3)), index])
    array, row, _ = graph.inputs

    def vector(first, other):
        element = graph.add("RESHAPE", [first, constant([1])], result("int32"))
        return graph.add("CONCATENATION", [element, constant([other] * 2)], result("int32"))

    def piece(begin, size):  # With the placeholder shape that a converter writes.
        return graph.add("SLICE", [array, begin, size], tensor((1, 1, 1), signature=(-1, -1, -1)))

    following = graph.add("ADD", [index, constant(skipped)], result("int32"))
    head = piece(constant([0] * 3), vector(index, -1))
    tail = piece(vector(following, 0), constant([-1] * 3))
    written = graph.add("CONCATENATION", [head, row, tail], result())
    return graph.returning(graph.add("TANH", [written], result()), *[head] * returns_head)


@pytest.fixture
def emitted(monkeypatch):
    calls, real = [], RowWrite.emit
    monkeypatch.setattr(RowWrite, "emit", lambda *both: calls.append(real(*both)))
    return calls


@pytest.mark.parametrize(
    ("changes", "is_recognised"),
    [({}, True), ({"skipped": 2}, False), ({"rows": 2}, False), ({"returns_head": True}, False)],
)
def test_only_the_idiom_itself_is_rewritten(emitted, changes, is_recognised):
    check_model(row_write(**changes), runs=4)
    assert bool(emitted) == is_recognised


@at_any_speed()
def test_an_array_whose_sizes_are_placeholders(emitted):
    graph = row_write()
    check_model(graph)
    graph.inputs[0].shape, graph.inputs[0].signature = (1, 1, 1), (-1, -1, -1)
    interpreter, [report] = open_delegated(write_model(graph))
    assert not report.declined
    emitted.clear()
    array, row = np.zeros((9, 2, 3), np.float32), np.ones((1, 2, 3), np.float32)
    [written] = run(interpreter, [array, row, np.array(4, np.int32)])
    array[4] = row
    assert_close(written, np.tanh(array))
    assert emitted


def test_a_resize_that_ends_the_idiom():
    shapes = [[(9, 2, 3), (3, 2, 3), ()], [(12, 4, 1), (1, 4, 1), ()]]
    check_model(row_write(), shapes=shapes)

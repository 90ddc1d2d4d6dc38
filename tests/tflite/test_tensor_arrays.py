"""`array[i] = row`, as the converter spells it, runs without a shape that depends on `i`."""

import pytest

from nnapi_shim.tflite.tensor_arrays import RowWrite
from tests.support.tflite import GraphWriter, check_model, constant, result, tensor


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


@pytest.mark.parametrize(
    ("changes", "is_recognised"),
    [({}, True), ({"skipped": 2}, False), ({"rows": 2}, False), ({"returns_head": True}, False)],
)
def test_only_the_idiom_itself_is_rewritten(monkeypatch, changes, is_recognised):
    emitted, real = [], RowWrite.emit
    monkeypatch.setattr(RowWrite, "emit", lambda *both: emitted.append(real(*both)))
    check_model(row_write(**changes), runs=4)
    assert bool(emitted) == is_recognised


def test_a_resize_that_ends_the_idiom():
    shapes = [[(9, 2, 3), (3, 2, 3), ()], [(12, 4, 1), (1, 4, 1), ()]]
    check_model(row_write(), shapes=shapes)

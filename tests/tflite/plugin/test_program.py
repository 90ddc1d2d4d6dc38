"""What the C half knows of shapes by itself."""

import numpy as np
import pytest

from nnapi_shim.tflite import callbacks
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.writer import write_model
from tests.support.tflite import HOSTS, GraphWriter, constant, tensor, weights


def rows(dtype="float32"):
    return tensor((1, 4), dtype, signature=(-1, 4))


@pytest.fixture
def entries(monkeypatch):
    """One for each time that Python is asked to adapt a partition."""
    calls, specialize = [], callbacks.Kernel.specialize
    monkeypatch.setattr(
        callbacks.Kernel, "specialize", lambda *a: calls.append(1) or specialize(*a)
    )
    return calls


@pytest.mark.parametrize("is_open", [True, False])
def test_a_shape_seen_before_enters_no_python(entries, is_open):
    graph = GraphWriter([rows()])
    dense = graph.add("FULLY_CONNECTED", [*graph.inputs, weights((4, 4)), None], rows())
    content = write_model(graph.returning(dense))
    interpreter, [report] = open_delegated(content, allow_dynamic_dimensions=is_open)
    assert not report.declined
    feeds = [[np.full((n, 4), n, np.float32)] for n in (3, 0, 40, 1)]
    first = [run(interpreter, feed)[0] for feed in feeds]
    entries.clear()
    for feed, expected in zip(feeds * 2, first * 2, strict=True):
        np.testing.assert_array_equal(run(interpreter, feed)[0], expected, strict=True)
    assert not entries


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("reshaped_type", ["float32", "float64"])
def test_sizes_that_cross_partitions_are_known_after_allocation(entries, host, reshaped_type):
    """The host keeps float64, so it or a later partition does the RESHAPE."""
    graph, sizes = GraphWriter([rows()]), tensor([2], "int32")
    shape = graph.add("SHAPE", graph.inputs, sizes, out_type="int32")
    swapped = graph.add("REVERSE_V2", [shape, constant([0])], tensor([2], "int32"))
    x = graph.add("CAST", [graph.add("RELU", graph.inputs, rows())], rows("float64"))
    if reshaped_type == "float32":
        x = graph.add("CAST", [x], rows())
    y = graph.add("RESHAPE", [x, swapped], tensor((4, 1), reshaped_type, signature=(4, -1)))
    interpreter, [report] = open_delegated(write_model(graph.returning(y)), host=HOSTS[host])
    assert report.nodes[0].partition == 0
    for count in (5, 2, 5):
        entries.clear()
        interpreter.resize_tensor_input(0, [count, 4])
        interpreter.allocate_tensors()
        assert interpreter.get_output_details()[0]["shape"].tolist() == [4, count]
        values = np.arange(count * 4, dtype=np.float32)
        assert (run(interpreter, [values.reshape(-1, 4)])[0] == values.reshape(4, -1)).all()
    assert not entries

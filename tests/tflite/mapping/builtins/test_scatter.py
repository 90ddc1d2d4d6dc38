"""STABLEHLO_SCATTER, in the forms that PyTorch's `index_copy` and `index_put` become."""

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, write_model
from tests.support.tflite import check_model, given, one_op, result, tensor

SCATTER = "STABLEHLO_SCATTER"


def scatter(x, indices, updates, axes, window, vector_axis, inserted=None):
    return one_op(
        SCATTER,
        [x, indices, updates],
        TensorSpec(x.shape, x.dtype),
        update_window_dims=window,
        inserted_window_dims=sorted(axes) if inserted is None else inserted,
        scatter_dims_to_operand_dims=axes,
        index_vector_dim=vector_axis,
        update_computation_subgraph_index=1,
    )


def replacing(dtype="float32"):
    old, new = TensorSpec((), dtype), TensorSpec((), dtype)
    return GraphWriter([old, new]).returning(new)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32", "int64", "int8", "uint8"])
@pytest.mark.parametrize(
    ("indices", "updates", "axes", "window", "vector_axis"),
    [
        ((1, 1), (2, 3, 1, 5), [2], [0, 1, 3], 1),  # A token.
        ((6, 1), (2, 3, 4, 6), [3], [0, 1, 2], 1),  # Several, of a transposed cache.
        ((2, 3, 2), (2, 3, 3, 5), [2, 0], [2, 3], 2),
        ((2, 7), (3, 7, 5), [0, 2], [0, 2], 0),
        ((4, 1), (4, 2, 2, 3), [1], [1, 2, 3], 1),  # Partial windows.
        ((9, 4), (9,), [0, 1, 2, 3], [], 1),
    ],
)
def test_scatter(dtype, indices, updates, axes, window, vector_axis):
    """Some indices repeat, and some are too large."""
    places = tensor(indices, "int64" if dtype == "int32" else "int32", low=0, high=4)
    operands = tensor((2, 3, 4, 5), dtype), places, tensor(updates, dtype)
    check_model(scatter(*operands, axes, window, vector_axis), replacing(dtype), runs=3)


def test_the_last_update_wins_and_one_out_of_range_is_dropped(tmp_path):
    x, places = given([[0.0, 1, 2], [3, 4, 5]]), given([[2], [-1], [3], [0], [2]])
    updates = given([[10.0, 11, 12, 13, 14], [20, 21, 22, 23, 24]])
    graph, wanted = scatter(x, places, updates, [1], [0], 1), np.float32([[13, 1, 14], [23, 4, 24]])
    check_model(graph, replacing(), expected=lambda *_: [wanted])

    (path := tmp_path / "scatter.tflite").write_bytes(write_model(graph, replacing()))
    feed = {f"tensor{number}": each.data for number, each in enumerate(graph.inputs)}
    [found] = nnapi_shim.Session(path).run(feed).values()
    np.testing.assert_array_equal(found, wanted)


def test_indices_with_no_axis_of_coordinates():
    """The host's kernel reads past their shape and may crash, so it cannot be the judge."""
    x, places, updates = given(np.zeros((3, 2), "f")), given([2, 0]), given([[1.0, 2], [3, 4]])
    graph = scatter(x, places, updates, [0], [1], 1)
    session = nnapi_shim.Session(write_model(graph, replacing()))
    [found] = session.run([each.data for each in graph.inputs]).values()
    np.testing.assert_array_equal(found, [[3, 4], [0, 0], [1, 2]])


def test_a_scatter_that_adds_stays_with_the_host():
    adding = one_op("STABLEHLO_ADD", [tensor(()), tensor(())], result())
    graph = scatter(tensor((4, 3)), given([[1], [1]]), tensor((2, 3)), [0], [1], 1)
    check_model(graph, adding, declined=[SCATTER, "STABLEHLO_ADD"])


def test_a_window_along_an_indexed_axis_stays_with_the_host():
    graph = scatter(tensor((4, 3)), given([[1]]), tensor((1, 2, 3)), [0], [1, 2], 1, inserted=[])
    check_model(graph, replacing(), declined=[SCATTER])

import numpy as np
import pytest

from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.stored import EVERY, NUMBERS, check, result, table, tensor
from tests.support.tflite import check_declined, check_model, constant, given, one_op


@table(
    EVERY,
    ((3, 4, 5), [1, 0, 2], [2, -1, 2]),
    ((4,), [4], [0]),
    ((2, 3, 2, 3, 2), constant([0, 1, 0, 1, 1], "int64"), constant([2, 2, 1, -1, 1], "int64")),
    ((5, 6), tensor((2,), "int32", low=0, high=3), [2, 3]),
    ((5, 6), tensor((2,), "int64", low=0, high=3), constant([2, 3], "int64")),
    ((5, 6), tensor((2,), "int32", low=0, high=3), [-1, 3]),
    ((5, 6), [1, 2], given([3, -1])),
)
def test_slice(dtype, form):
    shape, begin, size = form
    check("SLICE", [tensor(shape, dtype), begin, size], dtype)


def _index(low, high, count=1):
    return tensor((count,), "int32", low=low, high=high)


@table(
    EVERY,
    ((4, 5, 6), [1, -1, 0], [3, 0, 99], [1, -2, 4], {}),
    ((4, 5), [3, 3], [1, 1], [1, -1], {"begin_mask": 1, "end_mask": 2}),
    ((4, 5), [-99, 99], [99, -99], [3, -3], {}),
    ((4, 5), [2, 0], [1, 5], [1, 1], {}),
    ((4, 5), [0, -1], [0, 0], [1, 1], {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2}),
    ((4, 5), [2, 1], [0, 0], [1, 1], {"begin_mask": 1, "end_mask": 2, "shrink_axis_mask": 3}),
    ((4, 5, 2), [1], [3], [1], {}),
    ((2, 3, 4, 5), [1, 0, 1], [2, 0, 4], [1, 1, 2], {"ellipsis_mask": 2}),
    ((2, 3), [0, 1, 0], [2, 3, 0], [1, 1, 1], {"ellipsis_mask": 4}),
    ((2, 3), [0, 1, 0], [0, 2, 0], [1, 1, 1], {"new_axis_mask": 5}),
    (
        (2, 3, 4),
        [0, 0, 2],
        [0, 0, 3],
        [1, 1, 1],
        {"ellipsis_mask": 1, "new_axis_mask": 2, "shrink_axis_mask": 4},
    ),
    ((2, 3, 2, 3, 2), [0, 2, 0, 0, 1], [2, 0, 1, 3, 2], [1, -1, 1, 2, 1], {}),
    ((6, 5), [1, -1], [4, -3], [2, -1], {"offset": True}),
    ((9, 7), _index(0, 3, 2), [5, 3], [2, 1], {"offset": True}),
    ((9, 7), _index(-6, -4, 2), [3, -1], [1, -1], {"offset": True}),
    ((5, 3), _index(-5, 4), _index(0, 4), [1], {"shrink_axis_mask": 1}),
    (
        (5, 4),
        _index(-4, 3, 2),
        _index(0, 4, 2),
        [-2, 1],
        {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2},
    ),
    (
        (2, 5, 3),
        _index(-5, 4, 3),
        [0, 0, 0],
        [1, 1, 1],
        {"begin_mask": 5, "end_mask": 5, "shrink_axis_mask": 2},
    ),
    ((5,), _index(-5, 4), [0], [1], {"shrink_axis_mask": 1}),
    ((9, 7), _index(-7, -5, 2), [1, 3], [1, 2], {"offset": True, "shrink_axis_mask": 1}),
    ((5, 3), _index(0, 2), _index(3, 5), [1], {}),
)
def test_strided_slice(dtype, form):
    shape, *bounds, options = form
    check("STRIDED_SLICE", [tensor(shape, dtype), *bounds], dtype, **options)


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
@pytest.mark.parametrize("source", [given, constant])
@pytest.mark.parametrize(("index", "row"), [(-9, 0), (-5, 0), (-1, 3), (4, 3), (2**31 - 1, 3)])
def test_an_index_out_of_range_is_clamped(device, source, index, row):
    """Past the end, the host's result is whatever its memory held."""
    inputs = [tensor((4, 3)), source([index]), *map(constant, ([0], [1]))]
    graph = one_op("STRIDED_SLICE", inputs, result(), shrink_axis_mask=1)
    check_model(graph, expected=lambda x, *_: [x[row]], on_reference=True, accelerator_name=device)


def test_a_computed_run_that_reaches_outside_is_moved_back_in():
    inputs = [tensor((5,)), given([4]), *map(constant, ([3], [1]))]
    graph = one_op("STRIDED_SLICE", inputs, result(), offset=True)
    check_model(graph, expected=lambda x, _: [x[2:]])


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
def test_a_slice_that_begins_below_zero_fails_as_in_the_host(device):
    graph = one_op("SLICE", [tensor((5,)), given([0]), constant([1])], TensorSpec((1,)))
    interpreter, [report] = open_delegated(write_model(graph), accelerator_name=device)
    assert not report.declined
    with pytest.raises(RuntimeError, match="out of range"):
        run(interpreter, [np.ones(5, np.float32), np.int32([-1])])


def test_strided_slice_with_an_empty_inner_ellipsis_is_declined():
    inputs = [tensor((2, 3)), *map(constant, ([0, 0, 1], [2, 0, 3], [1, 1, 1]))]
    check_declined(one_op("STRIDED_SLICE", inputs, result(), ellipsis_mask=2), "ellipsis")


def test_strided_slice_that_shrinks_backwards_is_declined():
    """The host's result is whatever its memory held, so only the claim is checked."""
    inputs = [tensor((2, 3)), given([1]), *map(constant, ([0], [-1]))]
    graph = one_op("STRIDED_SLICE", inputs, TensorSpec((3,)), shrink_axis_mask=1)
    _, [report] = open_delegated(write_model(graph))
    assert "negative stride" in report.declined[0].reason


def test_strided_slice_with_offset_and_masks_is_declined():
    inputs = [tensor((4,)), *map(constant, ([1], [2], [1]))]
    check_declined(one_op("STRIDED_SLICE", inputs, result(), offset=True, begin_mask=1), "offset")


@table(
    NUMBERS, ((2, 6, 3), 1, 3), ((4,), [0], 1), ((2, 1, 2, 1, 2, 4), -1, 2), ((4, 2), given(0), 2)
)
def test_split(dtype, form):
    shape, axis, count = form
    check("SPLIT", [axis, tensor(shape, dtype)], dtype, count, num_splits=count)


@table(
    NUMBERS,
    ((2, 6, 3), [1, -1, 2], 1),
    ((2, 5), [5, 0, 0], -1),
    ((3, 1, 2, 1, 2), constant([1, 1, 1], "int64"), 0),
    ((2, 6), given([3, 2, -1]), given(1)),
)
def test_split_v(dtype, form):
    shape, sizes, axis = form
    check("SPLIT_V", [tensor(shape, dtype), sizes, axis], dtype, 3, num_splits=3)


@table(
    "float32 int8 uint8 int16 int32 bool",
    ((2, 3, 4), 1),
    ((3,), 0),
    ((2, 1, 2, 1, 2), -1),
    ((1, 2), 0),
)
def test_unpack(dtype, form):
    shape, axis = form
    check("UNPACK", [tensor(shape, dtype)], dtype, shape[axis], num=shape[axis], axis=axis)


@table(
    "float32 int8 int32 int64 bool",
    ((4, 5, 3), (2, 1, 3)),
    ((6,), (6,)),
    ((3, 2, 3, 2, 3), (1, 2, 2, 1, 2)),
)
@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_dynamic_update_slice(dtype, form, index_type):
    begin = tensor((len(form[0]),), index_type, low=-2, high=5)
    check("DYNAMIC_UPDATE_SLICE", [*(tensor(shape, dtype) for shape in form), begin], dtype)

import numpy as np
import pytest

from tests.support import tflite
from tests.support.stored import EVERY, check, check_empty, element, result, table, tensor
from tests.support.tflite import GraphWriter, check_model, check_op, constant, given


@table(
    EVERY,
    ((2, 3, 4), [4, -1]),
    ((2, 3, 4), [1, 2, 1, 3, 2, 2]),
    ((2, 1, 3, 1, 2), [-1]),
    ((), [1, 1]),
    ((1, 1), []),
    ((2, 0, 3), [0, 6]),
    ((2, 3, 4), given([6, 4])),
)
def test_reshape(dtype, form):
    shape, target = form
    check("RESHAPE", [tensor(shape, dtype), target], dtype)


@pytest.mark.parametrize(("shape", "target"), [((2, 6), [3, -1]), ((1,), [0])])
def test_reshape_by_its_options(shape, target):
    check("RESHAPE", [tensor(shape)], "float32", new_shape=target)


def test_reshape_keeps_stored_values_whatever_the_scales():
    output = tflite.result("uint8", scale=0.5, zero_point=3)
    check_op("RESHAPE", [tensor((2, 3), "uint8"), constant([6])], output, check={"steps": 0})


@table(EVERY, ((1, 3, 1, 2), [-2]), ((1, 3, 1, 1, 2, 1), []), ((1, 1), []), ((1, 2), [0, 0]))
def test_squeeze(dtype, form):
    shape, axes = form
    check("SQUEEZE", [tensor(shape, dtype)], dtype, squeeze_dims=axes)


@table(EVERY, ((2, 3), 1), ((2, 3), [-1]), ((), 0), ((2, 1, 2, 3, 2), -6), ((2, 3), given(2)))
def test_expand_dims(dtype, form):
    shape, axis = form
    check("EXPAND_DIMS", [tensor(shape, dtype), axis], dtype)


@table(EVERY, (2, 3), (1, 2, 1, 2, 1, 2), (2, 0))
def test_rank_and_shape(dtype, form):
    check("RANK", [tensor(form, dtype)], "int32")
    check("SHAPE", [tensor(form, dtype)], "int32", out_type="INT32")
    check("SHAPE", [tensor(form, dtype)], "int64", out_type="INT64")


def test_rank_and_shape_of_a_scalar():
    check("RANK", [tensor(())], "int32")
    check_empty("SHAPE", [tensor(())], "int32", 1, out_type="INT32")


@table("float32 int32 int64", (2, 3), (), (1, 2, 1, 2, 1, 2), (600, 500))
def test_zeros_like(dtype, form):
    check("ZEROS_LIKE", [tensor(form, dtype)], dtype)


@table(
    "float32 int8 int16 int32 int64 bool",
    [2, 3],
    [],
    [2, 0],
    constant([2, 1, 3, 1, 2], "int64"),
    given([3, 2]),
)
def test_fill(dtype, form):
    check("FILL", [form, tensor((), dtype)], dtype)
    check("FILL", [given([2, 3]), element(1, dtype)], dtype)


@table(
    EVERY,
    ((3, 1), [2, 3, 4]),
    ((), [5]),
    ((2, 1, 1, 2, 1, 3), constant([2, 2, 1, 2, 3, 3], "int64")),
    ((1,), given([2, 2])),
)
def test_broadcast_to(dtype, form):
    shape, target = form
    check("BROADCAST_TO", [tensor(shape, dtype), target], dtype)


@table("int32 int64", ([2, 1, 3], [4, 1]), ([], [2]), ([0, 1], [1, 5]))
def test_broadcast_args(dtype, form):
    check("BROADCAST_ARGS", [given(shape, dtype) for shape in form], dtype)


@table("float32 int32 int64", (2, 11, 3), (5, -3, -2), (0.1, 30.05, 0.1))
def test_range(dtype, form):
    check("RANGE", [given(value, dtype) for value in form], dtype)


def test_empty_range():
    check_empty("RANGE", [given(4), 4, 1], "int32", 1)


def test_a_shape_computed_in_the_graph_follows_a_resize():
    g = GraphWriter()
    x = g.input(tensor((2, 3, 4)))
    shape = g.add("SHAPE", [x], result("int32"), out_type="INT32")
    bounds = map(constant, ([0], [1], [1]))
    batch = g.add("STRIDED_SLICE", [shape, *bounds], result("int32"), shrink_axis_mask=1)
    target = g.add("PACK", [batch, constant(np.int32(-1))], result("int32"), values_count=2)
    check_model(g.returning(g.add("RESHAPE", [x, target], result())), shapes=[[(5, 2, 3)]])

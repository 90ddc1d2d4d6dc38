import numpy as np
import pytest

from tests.support import tflite
from tests.support.stored import (
    EVERY,
    NUMBERS,
    check,
    check_empty,
    element,
    operand,
    result,
    table,
    tensor,
)
from tests.support.tflite import check_op, constant, given, weights


def indices(shape, limit, dtype="int32"):
    return tflite.tensor(shape, dtype, low=0, high=limit - 1)


@table(
    EVERY,
    ((3, 5, 2), indices((2, 3), 5), 1, 0),
    ((5,), indices((), 5), 0, 0),
    ((2, 5), indices((7,), 5, "int64"), -1, 0),
    ((5, 2), indices((3,), 5, "int16"), 0, 0),
    ((5, 2), constant([4, 0], "int64"), 0, 0),
    ((2, 3, 5, 2), indices((2, 4), 5), 2, 1),
    ((2, 3, 5), indices((2, 3, 2), 5), 2, -1),
    ((2, 1, 2, 3, 1, 2), indices((2,), 3), 3, 0),
    ((5, 2), indices((0,), 5), 0, 0),
)
def test_gather(dtype, form):
    shape, positions, axis, batch_dims = form
    check("GATHER", [tensor(shape, dtype), positions], dtype, axis=axis, batch_dims=batch_dims)


@table(
    EVERY,
    ((3, 4, 2), indices((5, 2), 3)),
    ((3, 4), indices((2,), 3, "int64")),
    ((3, 4), indices((2, 3, 1), 3, "int16")),
    ((2, 2, 2, 2, 2, 3), indices((4, 5), 2)),
)
def test_gather_nd(dtype, form):
    shape, positions = form
    check("GATHER_ND", [tensor(shape, dtype), positions], dtype)


@table("float32 int8 uint8 int32", (6, 5), (6, 2, 3, 2))
def test_embedding_lookup(dtype, form):
    check("EMBEDDING_LOOKUP", [indices((4,), 6), tensor(form, dtype)], dtype)


@table("int8 int4", 0.25, [0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
@pytest.mark.parametrize("shape", [(6, 4), (6, 2, 4)])
def test_dynamic_range_embedding_lookup(dtype, form, shape):
    check("EMBEDDING_LOOKUP", [indices((9,), 6), weights(shape, dtype, scale=form)], "float32")


@table("float32 uint8 int32", (4, 3), (4,))
def test_hashtable_lookup(dtype, form):
    inputs = [indices((20,), 9), constant([-3, 1, 4, 7]), tensor(form, dtype)]
    outputs = [result(dtype), tflite.result("uint8")]
    check_op("HASHTABLE_LOOKUP", inputs, outputs, check={"steps": 0})


@table(
    NUMBERS,
    ((3, 300), 7, "int32"),
    ((5,), 5, "int32"),
    ((2, 1, 2, 1, 2, 9), 2, "int16"),
    ((2, 9), given(3), "int32"),
    ((2, 9), 0, "int32"),
)
def test_top_k(dtype, form):
    shape, k, index_type = form
    outputs = [result(dtype), tflite.result(index_type)]
    check_op("TOPK_V2", [tensor(shape, dtype), operand(k)], outputs, check={"steps": 0})


@table(
    "float32 uint8 int16 int32 int64",
    ((3, 4, 2), 1, 0, "int32"),
    ((4, 2, 3, 2), 0, 2, "int64"),
    ((2, 3, 1, 2, 4), 4, 1, "int32"),
)
def test_reverse_sequence(dtype, form):
    shape, sequence, batch, index_type = form
    inputs = [tensor(shape, dtype), indices((3,), 5, index_type)]
    check("REVERSE_SEQUENCE", inputs, dtype, seq_dim=sequence, batch_dim=batch)


@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_a_negative_length_reverses_nothing(index_type):
    lengths = tensor((3,), index_type, low=-2, high=-1)
    check("REVERSE_SEQUENCE", [tensor((3, 4)), lengths], "float32", seq_dim=1, batch_dim=0)


@table(
    "float32 int8 uint8 int32 int64 bool",
    ((9, 1), (9, 2), [3, 2]),
    ((2, 4, 2), (2, 4), [3, 3]),
    ((2, 2), (2, 2, 1, 3), [3, 4, 2, 1, 3]),
    ((4, 1), (4,), given([5])),
)
def test_scatter_nd(dtype, form):
    places, updates, shape = form
    check("SCATTER_ND", [indices(places, 3), tensor(updates, dtype), shape], dtype)


@table(
    "float32 int8 uint8 int32 int64",
    (indices((5, 2), 3), [3, 4], (5,)),
    (indices((3,), 6, "int64"), constant([6], "int64"), ()),
    (indices((), 4), [4], ()),
    (indices((4, 4), 2), given([2, 3, 2, 2]), (4,)),
)
def test_sparse_to_dense(dtype, form):
    places, shape, values = form
    check("SPARSE_TO_DENSE", [places, shape, tensor(values, dtype), tensor((), dtype)], dtype)


@table(
    "float32 int8 uint8 int32 int64 bool",
    ((2, 3), "int32", 4, -1),
    ((), "int32", 3, 0),
    ((2, 3), "int64", given(5), 1),
    ((2, 1, 2, 1, 2), "int32", 3, 0),
)
def test_one_hot(dtype, form):
    shape, index_type, depth, axis = form
    classes = tflite.tensor(shape, index_type, low=-1, high=5)
    check("ONE_HOT", [classes, depth, tensor((), dtype), element(0, dtype)], dtype, axis=axis)


@table("bool int8 uint8 int32 int64", (4, 30), (7,), (2, 1, 2, 3, 2, 2))
def test_where(dtype, form):
    check("WHERE", [tensor(form, dtype, low=0, high=1)], "int64")


def test_where_on_floats():
    check("WHERE", [given([0.0, 0.5, -0.0, np.nan, -3.0])], "int64")


def test_where_nothing_holds():
    check_empty("WHERE", [given([False, False])], "int64", 2)

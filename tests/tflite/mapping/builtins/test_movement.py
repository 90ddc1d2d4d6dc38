import pytest

from tests.support import tflite
from tests.support.stored import EVERY, NUMBERS, check, element, result, table, tensor
from tests.support.tflite import check_declined, constant, given, one_op


@table(
    EVERY,
    ((2, 17, 18), [0, 2, 1]),
    ((5,), [0]),
    ((2, 3, 4), [-1, 0, -2]),
    ((2, 3, 2, 3, 2, 3), [5, 3, 1, 0, 2, 4]),
    ((2, 3), given([1, 0])),
)
def test_transpose(dtype, form):
    shape, order = form
    check("TRANSPOSE", [tensor(shape, dtype), order], dtype)


@table(
    EVERY,
    ((2, 3), [2, 3]),
    ((2, 1, 2, 1, 2), constant([1, 3, 2, 1, 2], "int64")),
    ((3,), [0]),
    ((2,), given([3])),
)
def test_tile(dtype, form):
    shape, multiples = form
    check("TILE", [tensor(shape, dtype), multiples], dtype)


@table(EVERY, ((2, 3, 4), [1]), ((2, 3, 4), [-1]), ((2, 3, 2, 3, 2), [1, 2, 3]), ((4,), given([0])))
def test_reverse(dtype, form):
    shape, axes = form
    check("REVERSE_V2", [tensor(shape, dtype), axes], dtype)


_PADDINGS = (
    ((1, 3, 4, 2), [[0, 0], [1, 2], [2, 0], [0, 1]]),
    ((3,), constant([[2, 1]], "int64")),
    ((2, 2, 3, 2, 2), [[1, 0], [0, 1], [1, 1], [0, 0], [1, 1]]),
    ((2, 3), given([[1, 0], [0, 2]])),
)


@table(EVERY, *_PADDINGS, ((0, 2), [[1, 1], [0, 0]]))
def test_pad(dtype, form):
    shape, paddings = form
    check("PAD", [tensor(shape, dtype), paddings], dtype)
    check("PADV2", [tensor(shape, dtype), paddings, element(3, dtype)], dtype)
    check("PADV2", [tensor(shape, dtype), paddings, tensor((), dtype)], dtype)


@table(NUMBERS, *_PADDINGS)
@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
def test_mirror_pad(dtype, form, mode):
    shape, paddings = form
    check("MIRROR_PAD", [tensor(shape, dtype), paddings], dtype, mode=mode)


@table("float32 int8 uint8 int32 int64", 2, 1, 3)
def test_depth_and_space(dtype, form):
    check("DEPTH_TO_SPACE", [tensor((2, 2, 3, 2 * form**2), dtype)], dtype, block_size=form)
    check("SPACE_TO_DEPTH", [tensor((2, 2 * form, form, 3), dtype)], dtype, block_size=form)


@table(
    NUMBERS,
    ((6, 4, 6, 2), [2, 3], [[1, 1], [0, 3]]),
    ((6, 4, 6, 2), [2, 3], [[0, 0], [0, 0]]),
    ((3, 5, 2), [3], [[1, 0]]),
    ((2, 4, 2, 1), given([2, 1]), given([[2, 0], [0, 1]])),
)
@pytest.mark.parametrize("name", ["SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"])
def test_batch_and_space(name, dtype, form):
    shape, *operands = form
    check(name, [tensor(shape, dtype), *operands], dtype)


@table(
    EVERY,
    ([(2, 3, 1), (2, 3, 4), (2, 3, 2)], -1),
    ([(2,)], 0),
    ([(2, 0), (2, 3)], 1),
    ([(2, 1, 2, 1, 2, 2), (2, 1, 2, 3, 2, 2)], 3),
)
def test_concatenation(dtype, form):
    shapes, axis = form
    check("CONCATENATION", [tensor(shape, dtype) for shape in shapes], dtype, axis=axis)


def test_concatenation_of_constant_scalars():
    check("CONCATENATION", [1, 2], "int32")


def test_concatenation_requantises_uint8():
    other = tflite.tensor((3, 50), "uint8", scale=0.031, zero_point=17)
    check("CONCATENATION", [tensor((3, 2), "uint8"), other], "uint8", steps=1, axis=1)


def test_concatenation_of_unlike_int16_is_declined():
    parts = [tensor((2,), "int16"), tflite.tensor((2,), "int16", scale=0.25)]
    check_declined(one_op("CONCATENATION", parts, result("int16")), "different scales")


@table(NUMBERS, ((2, 3), 3, 1), ((), 2, 0), ((2, 3), 1, -1), ((2, 1, 2, 1, 2), 2, -3))
def test_pack(dtype, form):
    shape, count, axis = form
    parts = [tensor(shape, dtype) for _ in range(count)]
    check("PACK", parts, dtype, values_count=count, axis=axis)

import pytest

from tests.support.tflite import check_declined, check_op, constant, given, one_op, result, tensor


@pytest.mark.parametrize("kind", ["MAX", "MIN", "PROD", "SUM"])
@pytest.mark.parametrize(("shape", "dtype"), [((5,), "int32"), ((5, 2, 3), "float32")])
@pytest.mark.parametrize(("ids", "count"), [([1, 0, -1, 1, 2], 3), ([0] * 5, 1)])
def test_segments(kind, shape, dtype, ids, count):
    inputs = [tensor(shape, dtype, low=-9, high=9), constant(ids), constant(count)]
    check_op(f"UNSORTED_SEGMENT_{kind}", inputs, result(dtype))


@pytest.mark.parametrize(
    ("ids", "count", "reason"),
    [
        (given([0, 1]), 2, "has to be a constant"),
        (constant([0, 2]), 3, "do not name each segment"),
        (constant([0, 1]), 17, "at most 16"),
    ],
)
def test_declined(ids, count, reason):
    inputs = [tensor([2]), ids, constant(count)]
    check_declined(one_op("UNSORTED_SEGMENT_SUM", inputs, result()), reason)

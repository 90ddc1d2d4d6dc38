"""One descriptor carries any element type and quantisation."""

import numpy as np
import pytest

from nnapi_shim._enums import EXTENSION_BASE
from nnapi_shim.client import Compilation, Model, NnapiError, OperandCode, OperandType
from nnapi_shim.client import OperationCode as Op
from tests.support.descriptors import described

FLOATS = OperandType(OperandCode.TENSOR_FLOAT32)
NIBBLES = np.uint8([0x21, 0xF7, 0x08])  # 1, 2, 7, -1, -8, 0


def result_of(model, op, *operands):
    y = model.add_operation(EXTENSION_BASE + op, operands, FLOATS)
    model.finish([model.add_operand(FLOATS.with_shape((1,)))], [y])
    return Compilation(model).run([0.0])[0].tolist()


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"scales": [2], "zero_point": 1}, [[0, 2, 12], [-4, -18, -2]]),
        ({"scales": [1, 10], "axis": 0}, [[1, 2, 7], [-10, -80, 0]]),
    ],
)
def test_int4_stays_packed(fields, expected):
    model = Model()
    assert (
        result_of(model, Op.DEQUANTIZE, described(model, "int4", (2, 3), NIBBLES, **fields))
        == expected
    )


def test_a_constant_of_rank_0_and_an_empty_one():
    model = Model()
    scalar = described(model, "float32", (), np.float32([5]), is_exact_shape=True)
    vector = model.add_operation(EXTENSION_BASE + Op.EXPAND_DIMS, [scalar, 0], FLOATS)
    empty = described(model, "float32", (0,), is_exact_shape=True)
    assert result_of(model, Op.CONCATENATION, empty, vector, 0) == [5]


def test_blocks_have_float16_scales():
    model = Model()
    weights = described(model, "int4", (1, 6), NIBBLES, scales=[1, 2, 3], block_size=2)
    assert result_of(model, Op.DEQUANTIZE, weights) == [[1, 2, 14, -2, -24, 0]]


@pytest.mark.parametrize(
    ("element", "fields", "cause"),
    [
        ("int3", {}, "elements of the type 'int3'"),
        ("float32", {"scales": [1]}, "integer elements"),
        ("int8", {"scales": [np.nan]}, "finite scales"),
        ("int8", {"scales": [0]}, "not positive"),
        ("int8", {"scales": [1], "zero_point": 128}, "zero point"),
        ("int8", {"scales": [1, 1]}, "one scale"),
        ("int8", {"scales": [1, 1], "axis": 1}, "2 channels along axis 1"),
        ("int8", {"scales": [1, 1], "axis": 2}, "2 channels along axis 2"),
        ("int4", {"scales": [1, 1, 1], "block_size": 2}, "3 blocks of 2"),
    ],
)
def test_a_wrong_descriptor(element, fields, cause):
    with pytest.raises(NnapiError, match=f"BAD_DATA: operand 0, .*{cause}"):
        described(Model(), element, (2, 3), **fields)


def test_only_a_constant_may_be_packed():
    model = Model()
    x = described(model, "int4", (2, 3), scales=[1])
    y = model.add_operation(EXTENSION_BASE + Op.DEQUANTIZE, [x], FLOATS)
    with pytest.raises(NnapiError, match="is packed"):
        model.finish([x], [y])

import pytest

from nnapi_shim.client import OperandCode, OperandType, OperationCode
from nnapi_shim.client._levels import first_level_of_form, level

INT, FLOAT, FLAG = (OperandType(OperandCode[name]) for name in ("INT32", "FLOAT32", "BOOL"))
F32, I32 = (OperandType(OperandCode[f"TENSOR_{name}"], (2, 2)) for name in ("FLOAT32", "INT32"))
U8 = OperandType(OperandCode.TENSOR_QUANT8_ASYMM, (2, 2), 0.5)
OFFSET_U8 = OperandType(OperandCode.TENSOR_QUANT8_ASYMM, (2, 2), 0.5, 7)


@pytest.mark.parametrize(
    ("name", "inputs", "number"),
    [
        ("TANH", [F32], 1),
        ("TANH", [U8], 3),
        ("ABS", [F32], 3),
        ("ABS", [I32], 4),
        ("RSQRT", [U8], 7),
        ("SOFTMAX", [F32, FLOAT], 1),
        ("SOFTMAX", [F32, FLOAT, INT], 3),
        ("SOFTMAX", [F32.with_shape((2, 2, 2)), FLOAT], 3),
        ("PAD", [U8, I32], 2),
        ("PAD", [OFFSET_U8, I32], 3),
        ("CONCATENATION", [U8, U8, INT], 1),
        ("CONCATENATION", [U8, OFFSET_U8, INT], 3),
        ("RESIZE_BILINEAR", [F32, INT, INT], 1),
        ("RESIZE_BILINEAR", [F32, FLOAT, FLOAT], 3),
        ("RESIZE_BILINEAR", [F32, INT, INT, FLAG], 3),
        ("RESIZE_BILINEAR", [F32, INT, INT, FLAG, FLAG], 4),
    ],
)
def test_the_level_of_a_form(name, inputs, number):
    assert first_level_of_form(OperationCode[name], inputs, inputs[:1]) == level(number)

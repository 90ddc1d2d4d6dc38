from nnapi_shim._enums import OperandCode
from nnapi_shim.graph import UNKNOWN, Element, TensorType
from nnapi_shim.ops.schema.operand_types import code_of, declared_type, undeclared
from nnapi_shim.ops.schema.slots import F32, I32, S8, S8_SYMM, U8


def test_messages_use_the_callers_names():
    declared = declared_type(U8, (UNKNOWN, 2), 0.5, 3)
    assert str(declared) == "TENSOR_QUANT8_ASYMM[?, 2](scale 0.5, zero 3)"
    assert str(declared_type(OperandCode.INT32, ())) == "INT32"


def test_the_compiler_sees_no_difference_that_only_nnapi_makes():
    symmetric, signed = (declared_type(code, (2,), 0.5) for code in (S8_SYMM, S8))
    assert symmetric != signed
    assert undeclared(symmetric) == undeclared(signed)
    assert undeclared(declared_type(I32, (2,), 0.25)) == TensorType(Element.INT32, (2,))


def test_the_code_outlives_a_change_of_shape():
    assert code_of(declared_type(S8_SYMM, None, 0.5).with_shape((3,))) == S8_SYMM
    assert code_of(TensorType(Element.FLOAT32)) == F32

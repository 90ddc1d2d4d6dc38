from dataclasses import replace

import numpy as np
import pytest

from nnapi_shim.client import OperandCode as Code
from nnapi_shim.client import OperandType, OperationCode
from nnapi_shim.conformance.cases import Case, Graph, Lifetime, Operand, Operation
from nnapi_shim.conformance.judge import judge


def tensor(code, values, lifetime):
    type = OperandType(code, np.shape(values))
    return Operand("y", type, lifetime, np.asarray(values, type.dtype).tobytes())


def expecting(code, values, source=None, **fields):
    source = source or tensor(Code.TENSOR_FLOAT32, [0], Lifetime.INPUT)
    operands = (source, tensor(code, values, Lifetime.OUTPUT))
    graph = Graph(operands, (Operation(OperationCode.CAST, (0,), (1,)),), (0,), (1,))
    return replace(Case("case", graph), **fields)


def verdict(case, values):
    return judge(case, [np.asarray(values, case.outputs[0].type.dtype)])


@pytest.mark.parametrize(
    ("code", "fields", "expected", "near", "far"),
    [
        (Code.TENSOR_FLOAT32, {}, 0, 9e-6, 1.1e-5),
        (Code.TENSOR_FLOAT32, {}, 2**23, 2**23 + 5, 2**23 + 6),
        (Code.TENSOR_FLOAT32, {}, 1, 1, np.nan),
        (Code.TENSOR_FLOAT32, {}, np.inf, np.inf, 3e38),
        (Code.TENSOR_FLOAT32, {"relaxed": True}, 0, 0.0048, 0.005),
        (
            Code.TENSOR_FLOAT32,
            {"source": tensor(Code.TENSOR_FLOAT16, [0], Lifetime.INPUT)},
            0,
            0.0048,
            0.005,
        ),
        (Code.TENSOR_FLOAT16, {}, 1024, 1029, 1030),
        (Code.TENSOR_QUANT8_ASYMM, {}, 0, 1, 255),
        (Code.TENSOR_QUANT8_ASYMM_SIGNED, {}, -1, 0, 1),
        (Code.TENSOR_QUANT8_ASYMM, {"name": "a_mobilenet"}, 9, 12, 13),
        (Code.TENSOR_QUANT16_SYMM, {}, 9, 10, 11),
        (Code.TENSOR_INT32, {}, 2**31 - 1, 2**31 - 1, 2**31 - 2),
        (Code.TENSOR_BOOL8, {}, True, True, False),
    ],
)
def test_each_type_has_its_tolerance(code, fields, expected, near, far):
    case = expecting(code, [expected], **fields)
    assert verdict(case, [near]) is None
    assert verdict(case, [far]) is not None


def test_any_byte_but_zero_is_true():
    assert judge(expecting(Code.TENSOR_BOOL8, [1, 0]), [np.uint8([7, 0]).view(bool)]) is None


def test_a_fault_names_the_output_the_worst_element_both_values_and_the_tolerance():
    assert verdict(expecting(Code.TENSOR_FLOAT32, [[1, 2], [0, 4]]), [[1.5, 2], [3, 4]]) == (
        "output 0 (y): 2 of 4 elements are wrong; the worst, at [1, 0], is 3.0, "
        "expected 0.0 within 1e-05"
    )


def test_the_shape_must_match_even_when_empty():
    case = expecting(Code.TENSOR_FLOAT32, np.zeros((0, 2)))
    assert verdict(case, np.zeros((0, 2))) is None
    assert "its shape is [2, 0], expected [0, 2]" in verdict(case, np.zeros((2, 0)))


def test_samples_must_follow_the_softmax_of_the_input():
    logits = tensor(Code.TENSOR_FLOAT32, np.log([[1, 3]]), Lifetime.INPUT)
    case = expecting(Code.TENSOR_INT32, [[0] * 4], logits, multinomial_tolerance=0.1)
    assert verdict(case, [1, 0, 1, 1]) is None
    assert "share of samples" in verdict(case, [1, 0, 0, 1])
    assert "from 0 to 2" in verdict(case, [1, 0, 2, 1])

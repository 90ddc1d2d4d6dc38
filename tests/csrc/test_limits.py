"""The limits that docs/c-api.md states, and the codes that only build."""

import numpy as np
import pytest

from nnapi_shim.abi import model as limits
from nnapi_shim.client import Compilation, Model, NnapiError, OperandType, OperationCode
from tests.support.small_models import doubler, floats

OEM_OPERATION, TENSOR_OEM_BYTE = 10000, 10001


def either(inner, other):
    model = Model()
    x = model.add_operand(floats(2))
    operands = [np.array([True]), inner, other, x]
    model.finish([x], [model.add_operation(OperationCode.IF, operands, x.type)])
    return model


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
def test_models_nest_up_to_the_limit(device):
    model = leaf = doubler(2)
    for _ in range(limits.MAX_NESTING):
        model = either(model, leaf)
    assert Compilation(model, [device]).run([1, 2])[0].tolist() == [2, 4]
    with pytest.raises(NnapiError, match=r"BAD_DATA: .* past the limit of 16"):
        either(model, leaf)


def test_a_called_model_counts_at_each_call(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OPERATIONS", 6)
    three = either(leaf := doubler(2), leaf)
    with pytest.raises(NnapiError, match=r"BAD_DATA: .* has 7 operations; the limit is 6"):
        either(three, three)


def test_operands_are_limited(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OPERANDS", 2)
    with pytest.raises(NnapiError, match=r"BAD_DATA: .* limit of 2 operands"):
        doubler(1)


def test_the_rank_is_limited_once_the_shape_is_known(monkeypatch):
    monkeypatch.setenv("NNAPI_SHIM_LENIENT", "1")
    with pytest.raises(NnapiError, match=r"addOperand returned BAD_DATA: .* the limit is 12"):
        doubler(*13 * [1])
    compilation = Compilation(doubler(*13 * [0]))
    with pytest.raises(NnapiError, match=r"setInput returned BAD_DATA: .* the limit is 12"):
        compilation.run(np.ones(13 * [1]))


def test_an_oem_operation_builds_but_does_not_compile():
    model = Model()
    x = model.add_operand(floats(2))
    opaque = model.add_operation(OEM_OPERATION, [x], OperandType(TENSOR_OEM_BYTE, (2,)))
    with pytest.raises(NnapiError, match="operand 1 has an OEM type"):
        model.add_operation(OperationCode.RELU, [opaque], opaque)
    y = model.add_operation(OEM_OPERATION, [opaque], x.type)
    model.finish([x], [model.add_operation(OperationCode.ADD, [x, y, 0], x.type)])
    assert model.supported_operations(["nnapi-reference"]) == [False, False, True]
    with pytest.raises(NnapiError, match="Compilation_finish returned BAD_DATA: OEM_OPERATION"):
        Compilation(model)

"""The limits that docs/guarantees.md states, and the codes that only build."""

import numpy as np
import pytest

from nnapi_shim._enums import EXTENSION_BASE
from nnapi_shim.abi import model as limits
from nnapi_shim.client import (
    Compilation,
    Model,
    NnapiError,
    OperandCode,
    OperandType,
    OperationCode,
)
from tests.support.descriptors import add_operand
from tests.support.memory import capped
from tests.support.models import doubler, floats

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


HUGE = 2**31 - 1
IMAGE = floats(1, 2, 2, 1)
FILTER = np.ones((1, 2, 2, 1), np.float32), np.zeros(1, np.float32)
OVERSIZED = {
    "PAD": [[[HUGE, HUGE]] * 4],
    "TILE": [[2**16] * 4],  # 2**64 times.
    "RESIZE_BILINEAR": [HUGE, HUGE],
    "SPACE_TO_BATCH_ND": [[2**16, 2**16], [[2**16 - 2, 0]] * 2],
    "CONV_2D": [*FILTER, *[HUGE] * 4, 1, 1, 0],
    "TRANSPOSE_CONV_2D": [*FILTER, 0, 0, 0, 0, HUGE, HUGE, 0, False],
    "MEAN": [np.zeros(10**7, np.int32), 0],
}


def one_operation(name, operands):
    model = Model()
    x = model.add_operand(IMAGE)
    model.finish([x], [model.add_operation(OperationCode[name], [x, *operands], floats())])
    return model


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
@pytest.mark.parametrize("name", OVERSIZED)
def test_a_size_past_a_limit_is_refused_before_memory_is_spent(name, device):
    with capped(10**8), pytest.raises(NnapiError, match=rf"{name} .* is over the limit of"):
        Compilation(one_operation(name, OVERSIZED[name]), [device]).run(np.ones(IMAGE.shape))


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
@pytest.mark.parametrize(
    ("name", "operands", "result"),
    [
        # Only the first of the taps, a dilation apart, meets the image.
        ("CONV_2D", [*FILTER, 0, HUGE, 0, HUGE, 1, 1, 0, False, HUGE, HUGE], [1, 2, 3, 4]),
        ("CONV_2D", [*FILTER, *[HUGE] * 6, 0], [0, 0, 0, 0, 10, 0, 0, 0, 0]),
        ("DEPTHWISE_CONV_2D", [*FILTER, *[HUGE] * 6, 1, 0], [0, 0, 0, 0, 10, 0, 0, 0, 0]),
        ("MAX_POOL_2D", [1, HUGE, HUGE, HUGE, HUGE, 0], [4]),
        ("AVERAGE_POOL_2D", [1, 1, 1, HUGE, HUGE, 0], [2.5] * 4),
        ("STRIDED_SLICE", [[0] * 4, [HUGE] * 4, [HUGE] * 4, 0, 0, 0], [1]),
    ],
)
def test_huge_parameters_with_a_small_result_give_it(name, operands, result, device):
    x = np.float32([1, 2, 3, 4]).reshape(IMAGE.shape)
    with capped():
        [y] = Compilation(one_operation(name, operands), [device]).run(x)
    assert y.ravel().tolist() == result


@pytest.mark.parametrize("code", [OperandCode.TENSOR_INT64, OperandCode.TENSOR_BOOL8])
def test_an_int32_scalar_does_not_fill_wider_elements_or_booleans(code):
    model, extended_fill = Model(), EXTENSION_BASE + OperationCode.FILL
    with pytest.raises(NnapiError, match=rf"value .* must be {code.name}"):
        model.add_operation(extended_fill, [[2], 5], add_operand(model, OperandType(code, (2,))))

"""Rules for operand types and for the graph as a whole, beyond those of the built-in suite."""

import numpy as np
import pytest

from nnapi_shim._ffi import ffi
from nnapi_shim.client import (
    Compilation,
    Model,
    NnapiError,
    OperandType,
    OperationCode,
    ResultCode,
)
from nnapi_shim.client import OperandCode as Code
from nnapi_shim.conformance.suite.api.models import refuses_type
from tests.support.models import floats

BAD_DATA = ResultCode.BAD_DATA
FLOOR = OperationCode.FLOOR


@pytest.mark.parametrize(
    "type",
    [
        OperandType(16),
        OperandType(0x7FFF0000, (1,)),
        OperandType(Code.TENSOR_QUANT8_ASYMM, (1,), np.nan),
        floats(65536, 65536),
        floats(2**32 - 1, 2**32 - 1, 2**32 - 1),
    ],
    ids=str,
)
def test_an_impossible_type_is_refused_and_takes_no_number(api, type):
    refuses_type(api, type)


@pytest.mark.parametrize(("rank", "has_sizes"), [(1, False), (0, True)])
def test_rank_and_dimensions_must_agree(api, rank, has_sizes):
    sizes = ffi.new("uint32_t[]", [1]) if has_sizes else ffi.NULL
    type = ffi.new("ANeuralNetworksOperandType*", (Code.TENSOR_FLOAT32, rank, sizes))
    api.refuses(BAD_DATA, "Model_addOperand", api.model(), type)


def test_operations_may_come_in_any_order_and_constants_may_go_unused():
    model = Model()
    x, middle, y = (model.add_operand(floats(2)) for _ in range(3))
    model.add_constant([1.0, 2.0])
    model.add_operation(OperationCode.NEG, [middle], y)
    model.add_operation(FLOOR, [x], middle)
    model.finish([x], [y])
    assert Compilation(model).run([1.5, -1.5])[0].tolist() == [-1, 2]


def test_a_refused_operation_leaves_the_model_as_it_was():
    model = Model()
    x, y = (model.add_operand(floats(2)) for _ in range(2))
    with pytest.raises(NnapiError):
        model.add_operation(OperationCode.ADD, [x, x], y)
    model.add_operation(OperationCode.ADD, [x, x, 0], y)
    model.finish([x], [y])
    assert model.supported_operations(["shim-cpu"]) == [True]
    assert Compilation(model).run([1, 2])[0].tolist() == [2, 4]


def test_a_small_constant_is_copied_at_once():
    model = Model()
    x = model.add_operand(floats(32))
    addend = np.ones(32, np.float32)
    y = model.add_operation(OperationCode.ADD, [x, addend, 0], x.type)
    addend[:] = 5
    model.finish([x], [y])
    assert Compilation(model).run(np.zeros(32))[0].tolist() == [1] * 32


def test_rank_five_needs_the_lenient_setting(monkeypatch):
    def flatten():
        model = Model()
        x = model.add_operand(floats(1, 2, 1, 2, 1))
        model.finish([x], [model.add_operation(OperationCode.RESHAPE, [x, [4]], floats(4))])
        return Compilation(model).run(np.arange(4).reshape(x.type.shape))[0].tolist()

    monkeypatch.delenv("NNAPI_SHIM_LENIENT", raising=False)
    with pytest.raises(NnapiError, match=r"addOperation returned BAD_DATA.*NNAPI_SHIM_LENIENT=1"):
        flatten()
    monkeypatch.setenv("NNAPI_SHIM_LENIENT", "1")
    assert flatten() == [0, 1, 2, 3]


def test_an_unknown_extension_is_unsupported():
    model = Model()
    for device in model.library.devices:
        assert device.supports_extension("org.nnapi_shim.tflite")
        assert not device.supports_extension("com.example.none")
    with pytest.raises(NnapiError, match=r"BAD_DATA.*com\.example\.none"):
        code = model.extension_operation_code("com.example.none", 0)
        model.add_operation(code, [model.add_operand(floats(1))], floats(1))


def test_a_large_value_is_copied_when_the_model_is_finished(api):
    weights, x, y = np.zeros((3, 100), np.float32)
    model = api.new("Model", "Model_create")
    for _ in range(3):
        api.ok("Model_addOperand", model, floats(100))
    api.ok("Model_setOperandValue", model, 1, weights, weights.nbytes)
    api.ok("Model_addOperation", model, OperationCode.MAXIMUM, 2, [0, 1], 1, [2])
    api.ok("Model_identifyInputsAndOutputs", model, 1, [0], 1, [2])
    weights[:] = 7
    api.ok("Model_finish", model)
    weights[:] = 9

    compilation = api.new("Compilation", "Compilation_create", model)
    api.ok("Compilation_finish", compilation)
    execution = api.new("Execution", "Execution_create", compilation)
    api.ok("Execution_setInput", execution, 0, None, x, x.nbytes)
    api.ok("Execution_setOutput", execution, 0, None, y, y.nbytes)
    api.ok("Execution_compute", execution)
    assert y.tolist() == [7] * 100

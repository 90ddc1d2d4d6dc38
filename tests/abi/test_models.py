"""Rules for operand types and for the graph as a whole."""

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
from tests.support.models import floats

BAD_DATA = ResultCode.BAD_DATA
FLOOR = OperationCode.FLOOR


@pytest.mark.parametrize(
    "type",
    [
        OperandType(-1),
        OperandType(16),
        OperandType(0x7FFF0000, (1,)),
        OperandType(Code.INT32, (1,)),
        OperandType(Code.FLOAT32, scale=1),
        OperandType(Code.TENSOR_FLOAT32, (1,), scale=1),
        OperandType(Code.TENSOR_FLOAT16, (1,), zero_point=1),
        OperandType(Code.TENSOR_BOOL8, (1,), scale=1),
        *[OperandType(Code.TENSOR_QUANT8_ASYMM, (1,), scale) for scale in (0, -1, np.nan)],
        *[OperandType(Code.TENSOR_QUANT8_ASYMM, (1,), 1, zero) for zero in (-1, 256)],
        *[OperandType(Code.TENSOR_QUANT8_ASYMM_SIGNED, (1,), 1, zero) for zero in (-129, 128)],
        *[OperandType(Code.TENSOR_QUANT16_ASYMM, (1,), 1, zero) for zero in (-1, 65536)],
        OperandType(Code.TENSOR_QUANT8_SYMM, (1,), 1, 1),
        OperandType(Code.TENSOR_QUANT16_SYMM, (1,), 1, 1),
        OperandType(Code.TENSOR_QUANT8_SYMM_PER_CHANNEL, (1,), 1),
        floats(65536, 65536),
        floats(2**32 - 1, 2**32 - 1, 2**32 - 1),
    ],
    ids=str,
)
def test_an_impossible_type_is_refused_and_takes_no_number(api, type):
    model = api.model()
    api.refuses(BAD_DATA, "Model_addOperand", model, type)
    api.ok("Model_addOperand", model, floats(2))
    api.ok("Model_setOperandValue", model, 0, np.zeros(2, np.float32), 8)


@pytest.mark.parametrize(("rank", "has_sizes"), [(1, False), (0, True)])
def test_rank_and_dimensions_must_agree(api, rank, has_sizes):
    sizes = ffi.new("uint32_t[]", [1]) if has_sizes else ffi.NULL
    type = ffi.new("ANeuralNetworksOperandType*", (Code.TENSOR_FLOAT32, rank, sizes))
    api.refuses(BAD_DATA, "Model_addOperand", api.model(), type)


@pytest.mark.parametrize("shape", [(), (2, 0)])
def test_a_constant_needs_its_whole_shape(api, shape):
    model = api.model(floats(*shape))
    api.refuses(BAD_DATA, "Model_setOperandValue", model, 0, np.zeros(2, np.float32), 8)


@pytest.mark.parametrize(
    ("axis", "scales"), [(2, [1, 1]), (0, [1]), (0, [1, 1, 1]), (0, [1, 0]), (0, [-1, 1]), (1, [1])]
)
def test_channel_scales_must_fit_their_axis(axis, scales):
    code = Code.TENSOR_QUANT8_SYMM_PER_CHANNEL
    with pytest.raises(NnapiError, match="PerChannelQuantParams returned BAD_DATA"):
        Model().add_operand(OperandType(code, (2, 0), channel_scales=scales, channel_axis=axis))


def chain(api, edges, inputs, outputs):
    """The codes of the calls that build a model of FLOORs, one for each (from, to)."""
    model = api.model(*[floats(2)] * 4)
    calls = [("Model_addOperation", model, FLOOR, 1, [a], 1, [b]) for a, b in edges]
    calls += [("Model_identifyInputsAndOutputs", model, len(inputs), inputs, len(outputs), outputs)]
    return model, next((code for c in calls if (code := api.call(*c)[0])), ResultCode.NO_ERROR)


@pytest.mark.parametrize(
    ("edges", "inputs", "outputs"),
    [
        pytest.param([(0, 3), (1, 2), (2, 1)], [0], [3], id="cycle"),
        pytest.param([(1, 2), (0, 3)], [0], [2, 3], id="read but never written"),
        pytest.param([(0, 1)], [0], [1, 2], id="output never written"),
        pytest.param([(0, 1), (0, 1)], [0], [1], id="written twice"),
        pytest.param([(0, 1), (1, 2)], [0, 1], [2], id="input written"),
        pytest.param([], [0], [1], id="no operation"),
    ],
)
def test_a_broken_graph_cannot_be_finished(api, edges, inputs, outputs):
    model, code = chain(api, edges, inputs, outputs)
    assert code == ResultCode.NO_ERROR
    api.refuses(BAD_DATA, "Model_finish", model)
    compilation = ffi.new("ANeuralNetworksCompilation**")
    api.refuses(ResultCode.BAD_STATE, "Compilation_create", model, compilation)


@pytest.mark.parametrize(("inputs", "outputs"), [([0, 0], [1]), ([0], [1, 1]), ([0], [0])])
def test_an_operand_is_listed_once(api, inputs, outputs):
    assert chain(api, [(0, 1)], inputs, outputs)[1] == BAD_DATA


def test_an_empty_model_cannot_be_finished(api):
    api.refuses(BAD_DATA, "Model_finish", api.model())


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

import copy
import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim import client
from nnapi_shim.client import (
    Compilation,
    DeviceTypeCode,
    Execution,
    FeatureLevelCode,
    Library,
    Memory,
    Model,
    NnapiError,
    OperandCode,
    OperandType,
    OperationCode,
    PreferenceCode,
    PriorityCode,
    Region,
    ResultCode,
)
from tests.support.libraries import wrapped_library
from tests.support.models import adder, dense, floats, ints

X = np.float32([1, 2])


def test_importing_it_loads_neither_the_compiler_nor_the_command_line():
    code = "import sys, nnapi_shim.client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"rich", "typer", "nnapi_shim.graph", "nnapi_shim._native", "pycparser"}


def test_only_the_listed_names_are_public():
    assert {name for name in vars(client) if not name.startswith("_")} == set(client.__all__)


def test_the_library_describes_itself():
    library = Library()
    assert library.feature_level == FeatureLevelCode.LEVEL_8
    device = library.device("shim-cpu")
    assert (device.type, device.feature_level) == (DeviceTypeCode.CPU, library.feature_level)
    assert device.version
    device.wait()
    with pytest.raises(LookupError, match=r"'npu'.*shim-cpu, (shim-cuda, )?nnapi-reference"):
        library.device("npu")


def test_a_link_to_our_library_is_our_library(tmp_path):
    (tmp_path / "link.so").symlink_to(nnapi_shim.library_path())
    library = Library(tmp_path / "link.so")
    assert Compilation(adder(library=library), Library().devices).run(X, X)[0].tolist() == [2, 4]


@pytest.mark.parametrize("path", ["/no/such/library.so", __file__, np.random.mtrand.__file__])
def test_what_is_no_nnapi_library_is_named(path):
    with pytest.raises(OSError, match=path.rpartition("/")[2]):
        Library(path)


def test_a_library_of_the_first_level_runs_models(tmp_path):
    library = Library(wrapped_library(tmp_path, first_level=True))
    assert (library.feature_level, library.devices) == (FeatureLevelCode.LEVEL_1, ())
    compilation = Compilation(adder(library=library), threads=2)
    assert compilation.run(X, X)[0].tolist() == [2, 4]
    with pytest.raises(NotImplementedError, match="ANeuralNetworksExecution_setReusable"):
        Execution(compilation, reusable=True)
    with pytest.raises(ValueError, match="belongs to"):
        Execution(compilation).set_input(0, Memory.shared(8))


def test_an_error_carries_the_code_the_function_and_the_reason():
    model = Model()
    x = model.add_operand(floats(2))
    with pytest.raises(NnapiError) as caught:
        model.add_operation(OperationCode.ADD, [x, [1, 2], 0], x.type)
    error = copy.copy(caught.value)
    assert (error.code, error.function) == (
        ResultCode.BAD_DATA,
        "ANeuralNetworksModel_addOperation",
    )
    assert "ADD" in error.reason
    assert "TENSOR_INT32" in str(error)
    assert str(error).count("addOperation") == 1


@pytest.mark.parametrize(
    ("value", "code", "shape"),
    [
        (True, OperandCode.BOOL, ()),
        (3, OperandCode.INT32, ()),
        (0.5, OperandCode.FLOAT32, ()),
        (np.float16(1), OperandCode.FLOAT16, ()),
        ([[1, 2]], OperandCode.TENSOR_INT32, (1, 2)),
        (np.ones(3), OperandCode.TENSOR_FLOAT32, (3,)),
        ([True], OperandCode.TENSOR_BOOL8, (1,)),
    ],
)
def test_a_plain_value_brings_its_type(value, code, shape):
    assert Model().add_constant(value).type == OperandType(code, shape)


@pytest.mark.parametrize(
    ("value", "type", "error"),
    [
        (np.uint8([1]), None, TypeError),
        (None, None, TypeError),
        ("text", None, TypeError),
        (b"\0\0\0\0", None, TypeError),
        (2**31, None, ValueError),
        ([0.5], ints(1), ValueError),
        ([256], OperandType(OperandCode.TENSOR_QUANT8_ASYMM, (1,), 1), ValueError),
        (np.ones((3, 2)), floats(2, 3), ValueError),
    ],
)
def test_a_value_is_never_guessed_at_or_bent(value, type, error):
    with pytest.raises(error):
        Model().add_constant(value, type)


def test_an_operand_belongs_to_its_model():
    stranger = Model().add_operand(floats(2))
    with pytest.raises(ValueError, match="another model"):
        Model().add_operation(OperationCode.FLOOR, [stranger], floats(2))


def test_run_converts_what_it_is_given():
    strided = np.arange(4.0)[::2]
    options = {"preference": PreferenceCode.LOW_POWER, "priority": PriorityCode.HIGH, "threads": 1}
    compilation = Compilation(adder(), ["shim-cpu"], timeout=60, **options)
    [total] = compilation.run([1, 2], strided)
    assert (total.dtype, total.tolist()) == (np.float32, [1, 4])
    with pytest.raises(TypeError, match="takes 2 inputs, not 1"):
        compilation.run(X)
    with pytest.raises(NnapiError, match="BAD_DATA"):
        compilation.run(X, [[1], [2]])


@pytest.mark.parametrize("output", [(0, 0), ()])
def test_run_finds_the_shapes_of_its_outputs(output):
    compilation = Compilation(adder((0, 0), output))
    for shape in [(2, 3), (70, 50), (1, 1)]:
        x = np.random.default_rng(0).random(shape, np.float32)
        np.testing.assert_array_equal(compilation.run(x, x)[0], x + x, strict=True)


def test_quantised_operands_with_a_scale_for_each_channel():
    def signed(*shape):
        return OperandType(OperandCode.TENSOR_QUANT8_ASYMM_SIGNED, shape, 0.5, -1)

    model = Model()
    x = model.add_operand(signed(1, 1, 1, 1))
    code = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
    weights = OperandType(code, (2, 1, 1, 1), channel_scales=np.float32([1, 2]))
    operands = [x, model.add_constant([3, 3], weights), [0, 0], 2, 1, 1, 0]
    model.finish([x], [model.add_operation(OperationCode.CONV_2D, operands, signed(1, 1, 1, 2))])
    assert Compilation(model).run([[[[1]]]])[0].ravel().tolist() == [5, 11]


def test_an_execution_never_works_on_a_silent_copy():
    execution = Execution(Compilation(adder()))
    with pytest.raises(TypeError, match="input 0 holds float32, not float64"):
        execution.set_input(0, np.ones(2))
    with pytest.raises(ValueError, match="contiguous"):
        execution.set_input(0, np.ones(4, np.float32)[::2])
    with pytest.raises(BufferError):
        execution.set_output(0, bytes(8))
    with pytest.raises(IndexError, match="no output 1"):
        execution.set_output(1, X)


def test_what_the_library_points_to_lives_as_long_as_it_is_needed_and_no_longer():
    weights, x, y = (np.ones(shape, np.float32) for shape in [(8, 8), (1, 8), (1, 8)])
    execution = Execution(Compilation(dense(weights)))
    execution.set_input(0, x)
    execution.set_output(0, y)
    event = execution.start()
    watched = [weakref.ref(item) for item in (weights, x, execution, execution.compilation.model)]
    del weights, x, execution
    gc.collect()
    assert all(reference() is not None for reference in watched)
    event.wait()
    assert y.tolist() == [[8] * 8]
    del event
    assert [reference() for reference in watched] == [None] * 4


def test_a_constant_may_lie_in_memory():
    memory = Memory.shared(16)
    memory.buffer[8:] = X.tobytes()
    model = Model()
    x, addend = model.add_operand(floats(2)), model.add_constant(Region(memory, 8, 8), floats(2))
    del memory
    model.finish([x], [model.add_operation(OperationCode.ADD, [x, addend, 0], x.type)])
    assert Compilation(model).run(X)[0].tolist() == [2, 4]


@pytest.mark.parametrize(
    "options", [{"cache": (".", b"short")}, {"timeout": 0}, {"timeout": np.nan}, {"threads": -1}]
)
def test_impossible_options_never_reach_the_library(options):
    with pytest.raises(ValueError, match=r"token|timeout|threads"):
        Compilation(adder(), **options)


def test_a_handle_cannot_be_copied():
    with pytest.raises(TypeError, match="Model cannot be copied"):
        copy.copy(Model())


def test_making_room_for_an_output_logs_nothing(capfd):
    ones = np.ones(5000, np.float32)
    assert Compilation(adder((0,))).run(ones, ones)[0].tolist() == [2] * 5000
    assert capfd.readouterr().err == ""

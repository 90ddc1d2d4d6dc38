"""Drivers' devices in the compiler. tests/abi/test_drivers.py has them behind the C API."""

import re
import shutil

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim import compiler, devices, ops, runtime
from nnapi_shim._enums import DeviceTypeCode, FeatureLevelCode, OperandCode, ResultCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.devices import DriverError, driver
from nnapi_shim.graph import UNKNOWN, Graph, Tensor, TensorType, UnsupportedError
from nnapi_shim.ops.schema.operand_types import declared_type
from tests.support.drivers import NAME, build_driver, build_support_library

OWN = (devices.CpuDevice(), devices.REFERENCE)
X = np.float32([[-1, 2, -3]])
NO_ACTIVATION = Tensor(declared_type(OperandCode.INT32, ()), np.array(0, np.int32))
TRACE = 'fprintf(stderr, "ran %u\\n", execution->model->operation_count);'
TAKES_ALL = "if (model) return supported[0] = true, OK;"


def chain(*codes, shape=X.shape, dtype="float32", extended=False):
    """Each operation reads the result before it: twice, if it is ADD or MUL."""
    first = x = Tensor(TensorType.of(dtype, shape), name="x")
    nodes = []
    for code in codes:
        inputs = [x, x, NO_ACTIVATION] if code in (Op.ADD, Op.MUL) else [x]
        x = Tensor(first.type.with_shape(None))
        nodes.append(ops.bind(code, inputs, [x], extended=extended))
    return Graph(tuple(nodes), (first,), (x,))


def compile_for(graph, chosen, **options):
    compilation = runtime.Compilation(graph, chosen, compiler.Options(**options))
    return lambda x: compilation.run([Tensor.of(x)], runtime.Limits())[0].tolist()


def load(path):
    (device,) = driver.load([path], OWN)
    return device


@pytest.fixture(scope="module")
def npu(tmp_path_factory):
    return load(build_driver(tmp_path_factory.mktemp("npu"), Execution_compute=TRACE))


@pytest.fixture(scope="module")
def eager(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eager")
    return load(build_driver(folder, Model_getSupportedOperationsForDevices=TAKES_ALL))


def test_a_device_keeps_its_identity(npu):
    identity = npu.name, npu.type, npu.version, npu.feature_level
    assert identity == (NAME, DeviceTypeCode.ACCELERATOR, "1.0", FeatureLevelCode.LEVEL_3)


def test_no_device_has_a_higher_level_than_the_runtime(tmp_path):
    later = "if (level) return *level = ANEURALNETWORKS_FEATURE_LEVEL_8 + 1, OK;"
    device = load(build_driver(tmp_path, Device_getFeatureLevel=later))
    assert device.feature_level == FeatureLevelCode.LEVEL_8


def test_consecutive_operations_are_one_model(npu, capfd):
    run = compile_for(chain(Op.ADD, Op.MUL, Op.NEG, Op.ADD), [npu, *OWN])
    assert run(X) == [[-8, -32, -72]]
    assert capfd.readouterr().err == "ran 2\nran 1\n"


def test_a_named_device_gets_no_help(npu):
    graph = chain(Op.ADD, Op.NEG)
    reason = "NEG (operation 0): example-npu cannot run it: its driver declines it"
    assert compiler.supported(graph, [npu]) == [None, reason]
    with pytest.raises(UnsupportedError, match=re.escape(reason)):
        compile_for(graph, [npu])


def test_a_driver_that_needs_relaxed_precision_gets_relaxed_models(tmp_path):
    relax = """
        int ANeuralNetworksModel_relaxComputationFloat32toFloat16(
            ANeuralNetworksModel* model, bool allow) {
          return relaxed = allow ? model : NULL, OK;
        }"""
    only_relaxed = "if (model != relaxed) return supported[0] = false, OK; relaxed = NULL;"
    path = build_driver(
        tmp_path,
        Model_getSupportedOperationsForDevices=f"extern const void* relaxed; {only_relaxed}",
        extra=f"const void* relaxed; {relax}",
    )
    half_precision, graph = load(path), chain(Op.ADD)
    assert compiler.supported(graph, [half_precision]) != [None]
    assert compiler.supported(graph, [half_precision], relaxed=True) == [None]
    assert compile_for(graph, [half_precision], relaxed=True)(X) == [[-2, 4, -6]]


def test_a_model_that_no_driver_takes_is_still_one_plan(npu):
    graph = chain(Op.NEG, Op.ABS)
    assert runtime.Compilation(graph, [npu, *OWN], compiler.Options()).plan_for(graph.inputs)


def test_a_driver_may_read_only_constants(npu):
    x, y = (Tensor(TensorType.of("float32", X.shape)) for _ in range(2))
    square = ops.bind(Op.MUL, [Tensor.of(X), Tensor.of(X), NO_ACTIVATION], [y])
    assert compile_for(Graph((square,), (x,), (y,)), [npu])(X) == [[1, 4, 9]]


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (chain(Op.ADD, extended=True), "it needs an extension"),
        (chain(Op.HARD_SWISH), "it needs feature LEVEL_4"),
        (chain(Op.ADD, shape=(0, 3)), "x is empty or has rank 0"),
        (chain(Op.ADD, shape=(UNKNOWN, 3)), None),
    ],
)
def test_a_driver_is_not_asked_what_it_cannot_understand(eager, graph, reason):
    assert eager.declines(graph.nodes[0]) == reason


@pytest.mark.parametrize("function", ["Compilation_finish", "Execution_compute"])
def test_only_an_unnamed_device_falls_back(tmp_path, function):
    fault = "if (npu.name) return ANEURALNETWORKS_DEAD_OBJECT;"
    chosen = [load(build_driver(tmp_path, **{function: fault})), *OWN]
    graph = chain(Op.ADD, Op.NEG)
    assert compile_for(graph, chosen, may_fall_back=True)(X) == [[2, -4, 6]]
    with pytest.raises(DriverError, match=f"{NAME} failed to .* ADD .*: .*{function}") as raised:
        compile_for(graph, chosen)(X)
    assert raised.value.code == ResultCode.DEAD_OBJECT


def test_a_model_that_a_driver_calls_bad_does_not_fall_back(eager):
    with pytest.raises(DriverError, match="BAD_DATA"):
        compile_for(chain(Op.NEG), [eager, *OWN], may_fall_back=True)


def test_a_support_library_is_a_driver(tmp_path):
    device = load(build_support_library(tmp_path))
    assert device.name == NAME
    assert compile_for(chain(Op.ADD, Op.MUL), [device])(X) == [[4, 16, 36]]


def test_names_are_made_unique_and_short_enough(tmp_path):
    names = ["shim-cpu", "npu", "npu", "é" * 200]
    paths = [
        build_driver(tmp_path, f"d{i}", _getDeviceCount=f'npu.name = "{name}";')
        for i, name in enumerate(names)
    ]
    found = [device.name for device in driver.load(paths, OWN)]
    assert found == ["shim-cpu-2", "npu", "npu-2", "é" * 126]


BAD_DRIVERS = {
    "No such file": lambda folder: folder / "missing\n.so",
    "invalid ELF": lambda folder: __file__,
    "not an NNAPI library": lambda folder: np.random.mtrand.__file__,
    "own library": lambda folder: nnapi_shim.library_path(),
    "own library, or": lambda folder: shutil.copy(nnapi_shim.library_path(), folder),
    "no table": lambda folder: build_support_library(folder, level=0),
    "OP_FAILED": lambda folder: build_driver(folder, _getDeviceCount="if (count) return 5;"),
    "no devices": lambda f: build_driver(f, _getDeviceCount='npu.name = "nnapi-reference";'),
}


@pytest.mark.parametrize("cause", BAD_DRIVERS)
def test_a_bad_driver_costs_one_line(npu, tmp_path, capfd, cause):
    path = str(BAD_DRIVERS[cause](tmp_path))
    found = driver.load([path, str(npu.handle.library.path)], OWN)
    assert [device.name for device in found] == [NAME]
    (line,) = capfd.readouterr().err.splitlines()
    assert path.replace("\n", r"\n") in line
    assert cause in line

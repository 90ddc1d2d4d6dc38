"""NNAPI_SHIM_DRIVERS, which a process reads once: so each test starts one."""

import re
import sys

import pytest

from tests.support import hosts
from tests.support.commands import run_command
from tests.support.drivers import NAME, build_driver
from tests.support.libraries import wrapped_library
from tests.support.shared import ROOT

LIST_DEVICES = """
from nnapi_shim.client import Library
for device in Library().devices:
    print(device.name, device.supports_extension("org.nnapi_shim.tflite"))
"""
OWN_DEVICES = "shim-cpu True\nnnapi-reference True\n"

MOBILENET = """
import sys
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
import nnapi_shim
from nnapi_shim.tflite.report import collect_reports
from nnapi_shim.toolkit.samples import mobilenet_v2

def logits(**arguments):
    interpreter = Interpreter(model_content=content, **arguments)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

content = mobilenet_v2(64)
image = np.random.default_rng(0).uniform(-1, 1, (1, 64, 64, 3)).astype(np.float32)
with collect_reports() as reports:
    delegate = nnapi_shim.load_delegate(accelerator_name=sys.argv[1] or None)
    actual = logits(experimental_delegates=[delegate])
expected = logits(experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
np.testing.assert_allclose(actual, expected, atol=1e-4 * abs(expected).max())
print(*sorted({f"{node.op}:{node.device}" for node in reports[0].nodes}))
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    trace = 'fputs("ran\\n", stderr);'
    return build_driver(tmp_path_factory.mktemp("driver"), Execution_compute=trace)


def python(drivers, *arguments):
    settings = {"NNAPI_SHIM_DRIVERS": drivers, "PYTHONPATH": ROOT, "CUDA_VISIBLE_DEVICES": ""}
    result = hosts.run(sys.executable, *arguments, **settings)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout, result.stderr


def test_a_driver_comes_first_and_is_described_as_itself(driver):
    describe = "d = Library().devices[0]; print(d.type.name, d.version, d.feature_level)"
    listed, log = python(f":{driver}:", "-c", LIST_DEVICES + describe)
    assert (listed, log) == (f"{NAME} False\n{OWN_DEVICES}ACCELERATOR 1.0 29\n", "")


def test_a_wrapper_of_our_library_is_left_out(tmp_path):
    listed, log = python(wrapped_library(tmp_path), "-c", LIST_DEVICES)
    assert listed == OWN_DEVICES
    assert log.count("\n") == 1
    assert "libwrapped.so: it has no devices of its own" in log


def test_without_drivers_none_of_their_code_is_loaded():
    check = "import sys; assert 'nnapi_shim.devices.driver' not in sys.modules"
    assert python("", "-c", LIST_DEVICES + check) == (OWN_DEVICES, "")


def test_a_c_program_runs_on_the_driver(driver, tmp_path):
    result = hosts.run(hosts.build(hosts.EXAMPLE, tmp_path), NNAPI_SHIM_DRIVERS=driver)
    assert (result.stdout, result.stderr) == (hosts.EXAMPLE_OUTPUT, "ran\n")


def test_a_loop_runs_its_body_on_the_driver(driver):
    script = """
from nnapi_shim.client import Compilation
from tests.support.models import counter
print(*Compilation(counter()).run([0], [3]))
"""
    assert python(driver, "-c", script) == ("[3.]\n", "ran\n" * 3)


@pytest.mark.parametrize(("accelerator", "rest"), [("", "shim-cpu"), (NAME, None)])
def test_mobilenet_runs_split(driver, accelerator, rest):
    places, log = python(driver, "-c", MOBILENET, accelerator)
    assert places.split() == [
        f"ADD:{NAME}",
        f"CONV_2D:{rest}",
        f"DEPTHWISE_CONV_2D:{rest}",
        f"FULLY_CONNECTED:{NAME}",
        f"MEAN:{rest}",
    ]
    assert log.count("ran\n") == 11  # Ten residuals and the classifier.


@pytest.mark.parametrize(("fault", "status"), [("", 0), ("if (execution) return OK;", 1)])
def test_the_conformance_kit_tests_the_device_by_name(tmp_path, monkeypatch, capfd, fault, status):
    monkeypatch.setenv("NNAPI_SHIM_DRIVERS", build_driver(tmp_path, Execution_compute=fault))
    options = ["--device", NAME, "--filter", "op.fully_connected.", "--jobs", 1]
    result, out, _ = run_command(capfd, "conformance", *options)
    passed, failed, unsupported = map(int, re.findall(r"\d+", out.splitlines()[-1])[:3])
    assert (result, passed > 0, failed > 0) == (status, not fault, bool(fault))
    assert unsupported > 0  # The quantised ones.

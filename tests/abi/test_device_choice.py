"""NNAPI_SHIM_DEVICE, and what is said of a device that is not there."""

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim.client import Compilation, NnapiError, ResultCode
from nnapi_shim.devices import why_absent
from nnapi_shim.runtime import compilation
from nnapi_shim.toolkit.interpreters import open_delegated
from tests.support.models import doubler
from tests.support.packages import elementwise


@pytest.mark.parametrize(
    ("variable", "named", "used"),
    [
        ("shim-cpu", None, ["shim-cpu", "nnapi-reference"]),
        ("nnapi-reference", None, ["nnapi-reference"]),
        ("nnapi-reference", ["shim-cpu"], ["shim-cpu"]),
        ("npu", ["shim-cpu"], ["shim-cpu"]),
    ],
)
def test_the_variable_applies_unless_devices_are_named(monkeypatch, variable, named, used):
    seen, real = [], compilation.configure_devices
    monkeypatch.setattr(compilation, "configure_devices", lambda d, o: seen.append(d) or real(d, o))
    monkeypatch.setenv("NNAPI_SHIM_DEVICE", variable)
    assert Compilation(doubler(2), named).run(np.float32([1, 2]))[0].tolist() == [2, 4]
    assert [device.name for device in seen[0]] == used


def test_the_variable_is_the_delegates_default(monkeypatch):
    monkeypatch.setenv("NNAPI_SHIM_DEVICE", "nnapi-reference")
    for option, device in [(None, "nnapi-reference"), ("shim-cpu", "shim-cpu")]:
        _, [report] = open_delegated(elementwise("ABS"), accelerator_name=option)
        assert report.nodes[0].device == device


@pytest.mark.parametrize("name", ["npu", "shim-cuda"])
def test_an_absent_device_is_an_error_that_says_why(monkeypatch, name):
    reason = why_absent(name) if name == "shim-cuda" else "no device named 'npu'; it has: shim-cpu"
    if reason is None:
        pytest.skip("needs a machine without a GPU")
    with pytest.raises(ValueError, match="option accelerator_name: ") as by_option:
        nnapi_shim.load_delegate(accelerator_name=name)
    monkeypatch.setenv("NNAPI_SHIM_DEVICE", name)
    with pytest.raises(ValueError, match="NNAPI_SHIM_DEVICE: ") as by_variable:
        nnapi_shim.load_delegate()
    with pytest.raises(NnapiError) as compiling:
        Compilation(doubler(2))
    assert compiling.value.code == ResultCode.UNAVAILABLE_DEVICE
    assert all(reason in str(error.value) for error in (by_option, by_variable, compiling))


@pytest.mark.parametrize("text", [b"", b"[]", b'{"device": "shim-cpu", "operations": [7]}'])
def test_a_malformed_placement_is_bad_data(text):
    with pytest.raises(NnapiError, match="BAD_DATA: the placement attribute is malformed"):
        Compilation(doubler(2), attributes={("org.nnapi_shim.tflite", 2): text})

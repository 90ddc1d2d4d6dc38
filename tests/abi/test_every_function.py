"""The built-in suite's rules with our log watched, and the calls that it cannot ask of others."""

import numpy as np
import pytest

from nnapi_shim._ffi import ffi
from nnapi_shim.client import Compilation, Library, OperationCode, ResultCode
from nnapi_shim.conformance.suite.api import checks
from nnapi_shim.conformance.suite.api.calls import CALLS, OUT, Call
from tests.abi.conftest import EXTENSION
from tests.support.descriptors import descriptor

OUR_CALLS = {
    "Device_getExtensionSupport": ["device", EXTENSION, OUT],
    "Model_setOperandExtensionData": [
        "open_model!",
        5,
        descriptor("int64"),
        32,
    ],
    "Model_getExtensionOperandType": ["open_model", EXTENSION, 0, OUT],
    "Model_getExtensionOperationType": ["open_model", EXTENSION, 0, OUT],
    "Compilation_addExtensionAttribute": ["open_compilation!", EXTENSION, 0, np.uint32([1]), 4],
    "Execution_addExtensionAttribute": ["open_execution!", EXTENSION, 99, "array", 8],
    "Execution_startComputeWithDependencies": ["bound_execution!", "fences", 1, 0, OUT],
    "Event_createFromSyncFenceFd": ["fd", OUT],
    "Event_getSyncFenceFd": ["fence", OUT],
    "Event_wait": ["fence"],
}
EVERY_CALL = {name: call for calls in CALLS.values() for name, call in calls.items()} | OUR_CALLS
# Android lets these through, truncates them or has another code for them.
OUR_WRONG_VALUES = {
    "Memory_createFromFd": {0: [1 << 20], 3: [1 << 20]},
    "MemoryDesc_addInputRole": {3: [np.nan]},
    "Model_setOperandValue": {3: [2**32 + 8]},
    "Model_setOperandValueFromMemory": {3: [2**32, 2**64 - 4]},
    "Model_setOperandExtensionData": {1: [-1, 0, 6], 3: [0]},
    "Model_addOperation": {1: [106, 0x7FFF0000]},
    "Compilation_setPreference": {1: [-1]},
    **{f"Execution_set{side}": {4: [2**32 + 8]} for side in ("Input", "Output")},
    **{f"Execution_set{side}FromMemory": {4: [2**64 - 4]} for side in ("Input", "Output")},
    "Event_createFromSyncFenceFd": {0: [-1]},
}
CHECKS = [*checks(), *(check for item in OUR_CALLS.items() for check in Call(*item).checks(1))]


def test_the_tables_have_every_function_that_can_succeed_or_fail(api):
    library = ffi.dlopen(str(Library().path))
    names = {n.removeprefix("ANeuralNetworks") for n in dir(library) if n.startswith("ANeural")}
    names.remove("_getSLDriverImpl")  # A driver exports it, and we do not.
    fallible = {name for name in names if ffi.typeof(api.function(name)).result.cname == "int"}
    assert fallible - set(EVERY_CALL) == {"Memory_createFromAHardwareBuffer"}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.name)
def test_a_rule_is_kept_and_each_refusal_names_its_cause(api, check):
    check.run(api)
    for function, line in api.refusals:
        assert function in line
        if check.subject in OperationCode.__members__:
            assert check.subject in line
            assert {"types": "operand", "counts": "but takes", "ranks": "rank"}[check.topic] in line


def test_a_rule_frees_what_its_call_creates(api, monkeypatch):
    """An execution that was left running would write to a buffer that is gone."""
    (check,) = checks("api.Execution_startCompute.valid")
    check.run(api)
    freed, function = [], api.function
    monkeypatch.setattr(api, "function", lambda name: freed.append(name) or function(name))
    api.close()
    assert freed == ["Event_free", "Execution_free"]


@pytest.mark.parametrize("name", OUR_WRONG_VALUES)
def test_a_wrong_value_is_refused(api, name):
    Call(name, EVERY_CALL[name]).refuses_values(api, OUR_WRONG_VALUES[name])
    assert all(name in line for _, line in api.refusals)


@pytest.mark.parametrize(
    "name", ["Compilation_setTimeout", "Execution_setTimeout", "Execution_setMeasureTiming"]
)
def test_timing_is_refused_with_two_devices(api, name):
    both = list(map(Library().device, ["shim-cpu", "nnapi-reference"]))
    if name.startswith("Execution"):
        subject = api.execution(Compilation(api.finished_model, both))
    else:
        arguments = (api.finished_model, both, 2)
        subject = api.new("Compilation", "Compilation_createForDevices", *arguments)
    api.refuses(ResultCode.BAD_DATA, name, subject, 1)


@pytest.mark.parametrize("side", ["Input", "Output"])
def test_a_role_in_an_unfinished_compilation_is_bad_data(api, side):
    arguments = (api.open_description, api.open_compilation, 0, 1.0)
    api.refuses(ResultCode.BAD_DATA, f"MemoryDesc_add{side}Role", *arguments)

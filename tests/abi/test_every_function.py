"""One correct call of each function, and what becomes of it when one argument is spoilt."""

import mmap
import os
from functools import cached_property

import numpy as np
import pytest

from nnapi_shim._ffi import ffi
from nnapi_shim.client import (
    Burst,
    Compilation,
    Event,
    Library,
    Memory,
    OperandCode,
    OperandType,
    ResultCode,
)
from tests.support.models import adder, floats

EXTENSION = b"org.nnapi_shim.tflite"
OUT = object()  # Room for a result.

# A text names an attribute of World, and ends in "!" where the object's state is required.
CALLS = {
    "_getDeviceCount": [OUT],
    "_getDevice": [0, OUT],
    "Device_getName": ["device", OUT],
    "Device_getType": ["device", OUT],
    "Device_getVersion": ["device", OUT],
    "Device_getFeatureLevel": ["device", OUT],
    "Device_getExtensionSupport": ["device", EXTENSION, OUT],
    "Device_wait": ["device"],
    "Memory_createFromFd": [8, mmap.PROT_READ, "fd", 0, OUT],
    "Memory_createFromDesc": ["description!", OUT],
    "Memory_copy": ["memory", "device_memory"],
    "MemoryDesc_create": [OUT],
    "MemoryDesc_addInputRole": ["open_description!", "compilation", 1, 1.0],
    "MemoryDesc_addOutputRole": ["open_description!", "compilation", 0, 1.0],
    "MemoryDesc_setDimensions": ["open_description!", 1, [2]],
    "MemoryDesc_finish": ["open_description!"],
    "Model_create": [OUT],
    "Model_addOperand": ["open_model!", floats(2)],
    "Model_setOperandValue": ["open_model!", 1, "array", 8],
    "Model_setOperandValueFromMemory": ["open_model!", 1, "memory", 0, 8],
    "Model_setOperandValueFromModel": ["open_model!", 3, "model!"],
    "Model_setOperandSymmPerChannelQuantParams": ["open_model!", 4, "channels"],
    "Model_setOperandExtensionData": ["open_model!", 5, "array", 8],
    "Model_getExtensionOperandType": ["open_model", EXTENSION, 0, OUT],
    "Model_getExtensionOperationType": ["open_model", EXTENSION, 0, OUT],
    "Model_addOperation": ["open_model!", 8, 1, [0], 1, [2]],
    "Model_identifyInputsAndOutputs": ["open_model!", 1, [0], 1, [2]],
    "Model_relaxComputationFloat32toFloat16": ["open_model!", True],
    "Model_finish": ["complete_model!"],
    "Model_getSupportedOperationsForDevices": ["model!", "devices", 1, OUT],
    "Compilation_create": ["model!", OUT],
    "Compilation_createForDevices": ["model!", "devices", 1, OUT],
    "Compilation_setPreference": ["open_compilation!", 2],
    "Compilation_setPriority": ["open_compilation!", 110],
    "Compilation_setTimeout": ["open_compilation!", 10**9],
    "Compilation_setCaching": ["open_compilation!", "folder", bytes(32)],
    "Compilation_addExtensionAttribute": ["open_compilation!", EXTENSION, 0, np.uint32([1]), 4],
    "Compilation_finish": ["open_compilation!"],
    "Compilation_getPreferredMemoryAlignmentForInput": ["compilation!", 0, OUT],
    "Compilation_getPreferredMemoryAlignmentForOutput": ["compilation!", 0, OUT],
    "Compilation_getPreferredMemoryPaddingForInput": ["compilation!", 0, OUT],
    "Compilation_getPreferredMemoryPaddingForOutput": ["compilation!", 0, OUT],
    "Burst_create": ["compilation!", OUT],
    "Execution_create": ["compilation!", OUT],
    "Execution_setReusable": ["open_execution!", True],
    "Execution_enableInputAndOutputPadding": ["open_execution!", True],
    "Execution_setMeasureTiming": ["open_execution!", True],
    "Execution_setTimeout": ["open_execution!", 10**9],
    "Execution_setLoopTimeout": ["open_execution!", 10**9],
    "Execution_addExtensionAttribute": ["open_execution!", EXTENSION, 99, "array", 8],
    "Execution_setInput": ["open_execution!", 0, None, "array", 8],
    "Execution_setOutput": ["open_execution!", 0, None, "array", 8],
    "Execution_setInputFromMemory": ["open_execution!", 0, None, "memory", 0, 8],
    "Execution_setOutputFromMemory": ["open_execution!", 0, None, "memory", 0, 8],
    "Execution_compute": ["bound_execution!"],
    "Execution_burstCompute": ["bound_execution!", "burst"],
    "Execution_startCompute": ["bound_execution!", OUT],
    "Execution_startComputeWithDependencies": ["bound_execution!", "events", 1, 0, OUT],
    "Execution_getOutputOperandRank": ["execution!", 0, OUT],
    "Execution_getOutputOperandDimensions": ["execution!", 0, OUT],
    "Execution_getDuration": ["execution!", 0, OUT],
    "Event_createFromSyncFenceFd": ["fd", OUT],
    "Event_getSyncFenceFd": ["event", OUT],
    "Event_wait": ["event"],
}
KINDS = ["Burst", "Compilation", "Event", "Execution", "Memory", "MemoryDesc", "Model"]
OTHER_STATE = {
    "open_model": "model",
    "complete_model": "model",
    "model": "complete_model",
    "open_compilation": "compilation",
    "compilation": "open_compilation",
    "open_description": "description",
    "description": "open_description",
    "open_execution": "execution",
    "bound_execution": "execution",
    "execution": "bound_execution",
}


class World:
    """An object of each kind in each state, made when first asked for."""

    def __init__(self, api, folder, fd):
        self.api = api
        self.folder = bytes(folder)
        self.fd = fd
        self.array = np.ones(2, np.float32)
        self.device = Library().device("shim-cpu")
        self.devices = [self.device]
        self.memory = Memory.shared(8)
        self.event = Event.from_fence(fd)
        self.events = [self.event]
        self._scales = ffi.new("float[]", [1, 2])
        self.channels = ffi.new("ANeuralNetworksSymmPerChannelQuantParams*", (0, 2, self._scales))

    @cached_property
    def model(self):
        return adder()

    @cached_property
    def compilation(self):
        return Compilation(self.model, self.devices)

    @property
    def burst(self):
        return Burst(self.compilation)

    @property
    def device_memory(self):
        return Memory.for_roles(inputs=[(self.compilation, 0)])

    @property
    def open_model(self):
        per_channel = OperandType(OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL, (2,))
        model = self.api.model(*[floats(2)] * 3, OperandType(OperandCode.MODEL), per_channel)
        code = self.api.get("int32_t", "Model_getExtensionOperandType", model, EXTENSION, 0)
        self.api.ok("Model_addOperand", model, OperandType(code, (2,)))
        return model

    @property
    def complete_model(self):
        model = self.api.model(floats(2), floats(2))
        self.api.ok("Model_addOperation", model, 8, 1, [0], 1, [1])
        self.api.ok("Model_identifyInputsAndOutputs", model, 1, [0], 1, [1])
        return model

    @property
    def open_compilation(self):
        arguments = (self.model, self.devices, 1)
        return self.api.new("Compilation", "Compilation_createForDevices", *arguments)

    @property
    def open_description(self):
        description = self.api.new("MemoryDesc", "MemoryDesc_create")
        self.api.ok("MemoryDesc_addInputRole", description, self.compilation, 0, 1.0)
        return description

    @property
    def description(self):
        description = self.open_description
        self.api.ok("MemoryDesc_finish", description)
        return description

    @property
    def open_execution(self):
        return self.api.execution(self.compilation)

    @property
    def bound_execution(self):
        return self.api.execution(self.compilation, [self.array] * 2, [self.array.copy()])

    @property
    def execution(self):
        execution = self.bound_execution
        self.api.ok("Execution_setMeasureTiming", execution, True)
        self.api.ok("Execution_compute", execution)
        return execution

    def arguments(self, name):
        types = ffi.typeof(self.api.function(name)).args
        return [self._argument(*pair) for pair in zip(CALLS[name], types, strict=True)]

    def _argument(self, entry, ctype):
        if entry is OUT:
            return ffi.new(ctype)
        return getattr(self, entry.rstrip("!")) if isinstance(entry, str) else entry


@pytest.fixture
def world(api, tmp_path):
    with (tmp_path / "file").open("w+b") as file:  # Mappable, and always ready as a fence.
        file.truncate(8)
        yield World(api, tmp_path, file.fileno())


def created_kind(api, name):
    last = ffi.typeof(api.function(name)).args[-1].cname
    return next((kind for kind in KINDS if last == f"ANeuralNetworks{kind} * *"), None)


def test_the_table_has_every_function_that_can_succeed_or_fail(api):
    library = ffi.dlopen(str(Library().path))
    names = {n.removeprefix("ANeuralNetworks") for n in dir(library) if n.startswith("ANeural")}
    fallible = {name for name in names if ffi.typeof(api.function(name)).result.cname == "int"}
    assert fallible - set(CALLS) == {"Memory_createFromAHardwareBuffer"}


@pytest.mark.parametrize("name", CALLS)
def test_a_correct_call_succeeds_in_silence(api, world, name):
    arguments = world.arguments(name)
    api.ok(name, *arguments)
    if kind := created_kind(api, name):
        assert api.adopt(kind, arguments[-1][0]) != ffi.NULL
    if name == "Event_getSyncFenceFd":
        os.close(arguments[-1][0])


@pytest.mark.parametrize("name", CALLS)
def test_a_null_pointer_is_refused(api, world, name):
    for index, ctype in enumerate(ffi.typeof(api.function(name)).args):
        if ctype.kind == "pointer" and CALLS[name][index] is not None:
            arguments = world.arguments(name)
            arguments[index] = None
            assert name in api.refuses(ResultCode.UNEXPECTED_NULL, name, *arguments)


@pytest.mark.parametrize(
    ("name", "index"),
    [
        (name, index)
        for name, entries in CALLS.items()
        for index, entry in enumerate(entries)
        if isinstance(entry, str) and entry.endswith("!")
    ],
)
def test_a_call_out_of_order_is_refused(api, world, name, index):
    arguments = world.arguments(name)
    arguments[index] = getattr(world, OTHER_STATE[CALLS[name][index].rstrip("!")])
    if created := created_kind(api, name):
        arguments[-1][0] = ffi.cast("void*", 1)
    assert name in api.refuses(ResultCode.BAD_STATE, name, *arguments)
    if created:
        assert arguments[-1][0] == ffi.NULL


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("_getDevice", 0, 1000),
        ("Memory_createFromFd", 0, 0),
        ("Memory_createFromFd", 0, 1 << 20),
        ("Memory_createFromFd", 2, -1),
        ("Memory_createFromFd", 3, 1 << 20),
        ("MemoryDesc_addInputRole", 2, 0),  # It has that role already.
        ("MemoryDesc_addInputRole", 2, 2),
        ("MemoryDesc_addOutputRole", 2, 1),
        *[("MemoryDesc_addInputRole", 3, frequency) for frequency in (0.0, -1.0, 1.5, np.nan)],
        ("MemoryDesc_setDimensions", 2, [3]),
        *[("Model_setOperandValue", 1, index) for index in (-1, 6)],
        *[("Model_setOperandValue", 3, length) for length in (4, 12, 2**32 + 8)],
        *[("Model_setOperandValueFromMemory", 1, index) for index in (-1, 6)],
        *[("Model_setOperandValueFromMemory", 3, offset) for offset in (4, 2**32, 2**64 - 4)],
        ("Model_setOperandValueFromMemory", 4, 4),
        *[("Model_setOperandValueFromModel", 1, index) for index in (-1, 6)],
        *[("Model_setOperandSymmPerChannelQuantParams", 1, index) for index in (-1, 0, 6)],
        *[("Model_setOperandExtensionData", 1, index) for index in (-1, 0, 6)],
        ("Model_setOperandExtensionData", 3, 0),
        *[("Model_addOperation", 1, code) for code in (-1, 106, 9999, 0x7FFF0000)],
        ("Model_addOperation", 3, [6]),
        ("Model_addOperation", 5, [2**32 - 1]),
        ("Model_identifyInputsAndOutputs", 2, [6]),
        ("Model_identifyInputsAndOutputs", 4, [0]),
        ("Model_getSupportedOperationsForDevices", 2, 0),
        ("Compilation_createForDevices", 2, 0),
        *[("Compilation_setPreference", 1, code) for code in (-1, 3)],
        *[("Compilation_setPriority", 1, code) for code in (0, 95, 111)],
        *[(name, 1, 2) for name in CALLS if "PreferredMemory" in name],
        *[
            (name, 1, i)
            for name in CALLS
            if name[:12] == "Execution_se" and "put" in name
            for i in (-1, 2)
        ],
        *[
            (f"Execution_set{side}", 4, n)
            for side in ("Input", "Output")
            for n in (0, 4, 12, 2**32 + 8)
        ],
        *[
            (f"Execution_set{side}", 2, t)
            for side in ("Input", "Output")
            for t in (floats(3), floats(1, 2))
        ],
        *[
            (f"Execution_set{side}FromMemory", 4, n)
            for side in ("Input", "Output")
            for n in (4, 2**64 - 4)
        ],
        *[(f"Execution_set{side}FromMemory", 5, n) for side in ("Input", "Output") for n in (0, 4)],
        *[
            (f"Execution_getOutputOperand{w}", 1, i)
            for w in ("Rank", "Dimensions")
            for i in (-1, 1)
        ],
        *[("Execution_getDuration", 1, code) for code in (-1, 4)],
        ("Event_createFromSyncFenceFd", 0, -1),
    ],
    ids=str,
)
def test_a_wrong_value_is_refused(api, world, name, index, value):
    arguments = world.arguments(name)
    arguments[index] = value
    assert name in api.refuses(ResultCode.BAD_DATA, name, *arguments)


@pytest.mark.parametrize("name", [n for n in CALLS if n.endswith("ForDevices")])
def test_a_device_list_has_no_gaps_and_no_repeats(api, world, name):
    model, _, _, out = world.arguments(name)
    api.refuses(ResultCode.UNEXPECTED_NULL, name, model, [world.device, None], 2, out)
    api.refuses(ResultCode.BAD_DATA, name, model, [world.device] * 2, 2, out)


@pytest.mark.parametrize(
    "name", ["Compilation_setTimeout", "Execution_setTimeout", "Execution_setMeasureTiming"]
)
@pytest.mark.parametrize("devices", [None, ["shim-cpu", "nnapi-reference"]])
def test_timing_needs_exactly_one_device(api, world, name, devices):
    if name.startswith("Execution"):
        subject = api.execution(Compilation(world.model, devices))
    elif devices:
        both = list(map(Library().device, devices))
        subject = api.new("Compilation", "Compilation_createForDevices", world.model, both, 2)
    else:
        subject = api.new("Compilation", "Compilation_create", world.model)
    api.refuses(ResultCode.BAD_DATA, name, subject, 1)


@pytest.mark.parametrize("side", ["Input", "Output"])
def test_a_role_in_an_unfinished_compilation_is_bad_data(api, world, side):
    arguments = (world.open_description, world.open_compilation, 0, 1.0)
    api.refuses(ResultCode.BAD_DATA, f"MemoryDesc_add{side}Role", *arguments)


@pytest.mark.parametrize("kind", KINDS)
def test_freeing_null_does_nothing(api, capfd, kind):
    api.function(f"{kind}_free")(ffi.NULL)
    assert capfd.readouterr() == ("", "")


def test_a_hardware_buffer_is_refused_with_the_reason(api):
    memory = ffi.new("ANeuralNetworksMemory**")
    buffer = ffi.cast("AHardwareBuffer*", memory)
    code, [line] = api.call("Memory_createFromAHardwareBuffer", buffer, memory)
    assert code != ResultCode.NO_ERROR
    assert "Linux" in line
    assert memory[0] == ffi.NULL

"""One correct call of each function, and what becomes of it when one argument is spoilt."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from nnapi_shim._ffi import ffi
from nnapi_shim.client import OperationCode, PreferenceCode, PriorityCode, ResultCode
from nnapi_shim.client._levels import level
from nnapi_shim.conformance.judge import TrialError
from nnapi_shim.conformance.suite.api.world import Check, World, floats

OUT = ...  # Room for a result.
_SECOND = 10**9
_SIDES = ("Input", "Output")
_NO_OPERAND = (-1, 9)
_LAYOUT_QUERIES = [
    f"Compilation_getPreferredMemory{what}For{side}"
    for what in ("Alignment", "Padding")
    for side in _SIDES
]

# By feature level. A text names an attribute of World, and ends in "!" where its state is required.
# The functions of extensions, sync fences and hardware buffers need what a library may not have.
CALLS: dict[int, dict[str, list[Any]]] = {
    1: {
        "Memory_createFromFd": [8, mmap.PROT_READ, "fd", 0, OUT],
        "Model_create": [OUT],
        "Model_addOperand": ["open_model!", floats(2)],
        "Model_setOperandValue": ["open_model!", 1, "array", 8],
        "Model_setOperandValueFromMemory": ["open_model!", 1, "memory", 0, 8],
        "Model_addOperation": ["open_model!", OperationCode.FLOOR, 1, [0], 1, [2]],
        "Model_identifyInputsAndOutputs": ["open_model!", 1, [0], 1, [2]],
        "Model_finish": ["complete_model!"],
        "Compilation_create": ["finished_model!", OUT],
        "Compilation_setPreference": ["open_compilation!", max(PreferenceCode)],
        "Compilation_finish": ["open_compilation!"],
        "Execution_create": ["compilation!", OUT],
        **{f"Execution_set{side}": ["open_execution!", 0, None, "array", 8] for side in _SIDES},
        **{
            f"Execution_set{side}FromMemory": ["open_execution!", 0, None, "memory", 0, 8]
            for side in _SIDES
        },
        "Execution_startCompute": ["bound_execution!", OUT],
        "Event_wait": ["event"],
    },
    2: {"Model_relaxComputationFloat32toFloat16": ["open_model!", True]},
    3: {
        "_getDeviceCount": [OUT],
        "_getDevice": [0, OUT],
        **{f"Device_get{w}": ["device", OUT] for w in ("Name", "Type", "Version", "FeatureLevel")},
        "Model_setOperandSymmPerChannelQuantParams": ["open_model!", 3, "two_scales"],
        "Model_getSupportedOperationsForDevices": ["finished_model!", "devices", 1, OUT],
        "Compilation_createForDevices": ["finished_model!", "devices", 1, OUT],
        "Compilation_setCaching": ["open_compilation!", "folder", bytes(32)],
        "Burst_create": ["compilation!", OUT],
        "Execution_setMeasureTiming": ["open_execution!", True],
        "Execution_compute": ["bound_execution!"],
        "Execution_burstCompute": ["bound_execution!", "burst"],
        "Execution_getOutputOperandRank": ["ended_execution!", 0, OUT],
        "Execution_getOutputOperandDimensions": ["ended_execution!", 0, OUT],
        "Execution_getDuration": ["ended_execution!", 0, OUT],
    },
    4: {
        "Device_wait": ["device"],
        "Memory_createFromDesc": ["description!", OUT],
        "Memory_copy": ["memory", "device_memory"],
        "MemoryDesc_create": [OUT],
        "MemoryDesc_addInputRole": ["open_description!", "compilation", 1, 1.0],
        "MemoryDesc_addOutputRole": ["open_description!", "compilation", 0, 1.0],
        "MemoryDesc_setDimensions": ["open_description!", 1, [2]],
        "MemoryDesc_finish": ["open_description!"],
        "Model_setOperandValueFromModel": ["open_model!", 4, "finished_model!"],
        "Compilation_setPriority": ["open_compilation!", max(PriorityCode)],
        "Compilation_setTimeout": ["open_compilation!", _SECOND],
        "Execution_setTimeout": ["open_execution!", _SECOND],
        "Execution_setLoopTimeout": ["open_execution!", _SECOND],
        "Execution_startComputeWithDependencies": ["bound_execution!", None, 0, 0, OUT],
    },
    5: {
        **{name: ["compilation!", 0, OUT] for name in _LAYOUT_QUERIES},
        "Execution_setReusable": ["open_execution!", True],
        "Execution_enableInputAndOutputPadding": ["open_execution!", True],
    },
}

# What each function refuses as BAD_DATA, by the place of the argument.
Spoilers = Mapping[int, Sequence[Any]]
_WRONG_VALUES: dict[str, Spoilers] = {
    "_getDevice": {0: [1000]},
    "Memory_createFromFd": {0: [0], 2: [-1]},
    "MemoryDesc_addInputRole": {2: [0, 2], 3: [0.0, -1.0, 1.5]},  # It has role 0 already.
    "MemoryDesc_addOutputRole": {2: [1]},
    "MemoryDesc_setDimensions": {2: [[3]]},
    "Model_setOperandValue": {1: _NO_OPERAND, 3: [4, 12]},
    "Model_setOperandValueFromMemory": {1: _NO_OPERAND, 3: [4], 4: [4]},
    "Model_setOperandValueFromModel": {1: _NO_OPERAND},
    "Model_setOperandSymmPerChannelQuantParams": {1: [0, *_NO_OPERAND]},
    "Model_addOperation": {1: [-1, 9999], 3: [[9]], 5: [[2**32 - 1]]},
    "Model_identifyInputsAndOutputs": {2: [[9]], 4: [[0]]},
    "Model_getSupportedOperationsForDevices": {2: [0]},
    "Compilation_createForDevices": {2: [0]},
    "Compilation_setPreference": {1: [max(PreferenceCode) + 1]},
    "Compilation_setPriority": {1: [0, 95, 111]},
    **{name: {1: [2]} for name in _LAYOUT_QUERIES},
    **{
        f"Execution_set{side}": {1: [-1, 2], 2: [floats(3), floats(1, 2)], 4: [0, 4, 12]}
        for side in _SIDES
    },
    **{f"Execution_set{side}FromMemory": {1: [-1, 2], 4: [4], 5: [0, 4]} for side in _SIDES},
    "Execution_getOutputOperandRank": {1: [-1, 1]},
    "Execution_getOutputOperandDimensions": {1: [-1, 1]},
    "Execution_getDuration": {1: [-1, 4]},
}

_OTHER_STATE = {
    "open_model": "finished_model",
    "complete_model": "finished_model",
    "finished_model": "complete_model",
    "open_compilation": "compilation",
    "compilation": "open_compilation",
    "open_description": "description",
    "description": "open_description",
    "open_execution": "ended_execution",
    "bound_execution": "ended_execution",
    "ended_execution": "bound_execution",
}
# The kinds of object that a caller frees, and the level that brought each.
_KINDS = {
    **dict.fromkeys(("Compilation", "Event", "Execution", "Memory", "Model"), 1),
    "Burst": 3,
    "MemoryDesc": 4,
}


class Call(NamedTuple):
    name: str
    entries: list[Any]

    def checks(self, level_number: int) -> Iterator[Check]:
        topics = {"valid": self._succeeds, "null": self._refuses_null}
        if self._stateful():
            topics["order"] = self._refuses_other_states
        if self.name in _WRONG_VALUES:
            topics["data"] = partial(self.refuses_values, spoilers=_WRONG_VALUES[self.name])
        if "devices" in self.entries:
            topics["list"] = self._refuses_bad_lists
        return (Check(self.name, topic, run, level(level_number)) for topic, run in topics.items())

    def refuses_values(self, world: World, spoilers: Spoilers) -> None:
        for place, values in spoilers.items():
            for value in values:
                self._spoil(world, place, value, ResultCode.BAD_DATA, str(value))

    def _succeeds(self, world: World) -> None:
        arguments = self._arguments(world)
        world.ok(self.name, *arguments)
        if kind := self._created_kind(world):
            if not arguments[-1][0]:
                raise TrialError(f"{self.name} succeeded, but its result is NULL")
            world.adopt(kind, arguments[-1][0])

    def _refuses_null(self, world: World) -> None:
        for place, ctype in enumerate(self._ctypes(world)):
            if ctype.kind == "pointer" and self.entries[place] is not None:
                self._spoil(world, place, None, ResultCode.UNEXPECTED_NULL, "NULL")

    def _refuses_other_states(self, world: World) -> None:
        for place, state in self._stateful().items():
            other, arguments = _OTHER_STATE[state], self._arguments(world)
            arguments[place] = getattr(world, other)
            if creates := self._created_kind(world):
                arguments[-1][0] = ffi.cast("void*", 1)
            given = f"the {other.replace('_', ' ')} as argument {place}"
            world.expect(ResultCode.BAD_STATE, self.name, *arguments, given=given)
            if creates and arguments[-1][0]:
                raise TrialError(f"{self.name} failed, but did not set its result to NULL")

    def _refuses_bad_lists(self, world: World) -> None:
        model, _, _, out = self._arguments(world)
        for code, second, given in (
            (ResultCode.UNEXPECTED_NULL, None, "NULL among the devices"),
            (ResultCode.BAD_DATA, world.device, "one device twice"),
        ):
            world.expect(code, self.name, model, [world.device, second], 2, out, given=given)

    def _spoil(self, world: World, place: int, value: Any, code: ResultCode, label: str) -> None:
        arguments = self._arguments(world)
        arguments[place] = value
        world.expect(code, self.name, *arguments, given=f"{label} as argument {place}")

    def _stateful(self) -> dict[int, str]:
        texts = ((place, e) for place, e in enumerate(self.entries) if isinstance(e, str))
        return {place: text[:-1] for place, text in texts if text.endswith("!")}

    def _ctypes(self, world: World) -> Any:
        return ffi.typeof(world.function(self.name)).args

    def _created_kind(self, world: World) -> str | None:
        match = re.fullmatch(r"struct ANeuralNetworks(\w+) \* \*", self._ctypes(world)[-1].cname)
        return match[1] if match and match[1] in _KINDS else None

    def _arguments(self, world: World) -> list[Any]:
        def argument(entry: Any, ctype: Any) -> Any:
            if isinstance(entry, str):
                return getattr(world, entry.rstrip("!"))
            return ffi.new(ctype) if entry is OUT else entry

        return list(map(argument, self.entries, self._ctypes(world)))


def _ignores_null(name: str, world: World) -> None:
    world.function(name)(ffi.NULL)


def checks() -> Iterator[Check]:
    for number, calls in CALLS.items():
        for name, entries in calls.items():
            yield from Call(name, entries).checks(number)
    for kind, number in _KINDS.items():
        yield Check(f"{kind}_free", "null", partial(_ignores_null, f"{kind}_free"), level(number))

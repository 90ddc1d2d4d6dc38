"""Calls of the C API with wrong values and in wrong orders, among those of a correct program.

A call that is refused must change nothing, so the program must then still get its answer.
"""

import os
from contextlib import closing
from functools import cached_property

import numpy as np

from nnapi_shim._ffi import ffi
from nnapi_shim.client import Library, NnapiError, OperandCode, OperandType, ResultCode
from nnapi_shim.conformance.judge import TrialError
from nnapi_shim.conformance.modes import MODES, trials
from nnapi_shim.conformance.runner import Verdict, run_trial
from nnapi_shim.conformance.suite.api.calls import CALLS, OUT, Call
from nnapi_shim.conformance.suite.api.world import World
from tests.fuzz.extremes import extreme_values
from tests.fuzz.operations import draw_case, pick
from tests.support.memory import GIGABYTE, capped

_OURS = b"org.nnapi_shim.tflite"
# The suite leaves out what a vendor's library may lack.
_OPTIONAL_CALLS = {
    "Device_getExtensionSupport": ["device", _OURS, OUT],
    "Model_getExtensionOperandType": ["open_model", _OURS, 0, OUT],
    "Model_getExtensionOperationType": ["open_model", _OURS, 0, OUT],
    "Model_setOperandExtensionData": ["open_model", 0, "array", 8],
    "Compilation_addExtensionAttribute": ["open_compilation", _OURS, 0, "array", 4],
    "Execution_addExtensionAttribute": ["open_execution", _OURS, 1, None, 0],
    "Event_createFromSyncFenceFd": ["fd", OUT],
    "Event_getSyncFenceFd": ["fenced_event", OUT],
}
_CALLS = [Call(*item) for calls in (*CALLS.values(), _OPTIONAL_CALLS) for item in calls.items()]
_MODES = [name for name, mode in MODES.items() if mode.threads == 1]
# A caller who overstates a buffer or a list is beyond help. Each has room for this many elements.
_ROOM = 1024
# As on Android, these end an object's life even when they fail.
_FINAL = ("Model_finish", "Compilation_finish", "ompute", "Memory_copy")


class Meddler(World):
    """Makes the correct calls of the suite, with some arguments exchanged."""

    def __init__(self, rng):
        super().__init__(Library())
        self.rng = rng
        self.array = np.ones(_ROOM, np.float32)[:2]
        self.open_sizes = self.compile(self.adder(0, 0))

    @cached_property
    def fenced_event(self):
        arguments = (self.bound_execution, None, 0, 0)
        return self.new("Event", "Execution_startComputeWithDependencies", *arguments)

    def types(self, call):
        return ffi.typeof(self.function(call.name)).args

    def meddle(self, target=None):
        """One call, on the given handle if there is one. Returns whether that may have changed."""
        rng = self.rng
        call = pick(rng, [c for c in _CALLS if not target or ffi.typeof(target) in self.types(c)])
        types = self.types(call)
        arguments = [self._usual(*pair) for pair in zip(call.entries, types, strict=True)]
        has_buffer = any(isinstance(argument, list | np.ndarray) for argument in arguments)
        has_buffer |= None in call.entries and "Memory" not in call.name
        for place in rng.integers(len(types), size=pick(rng, (0, 1, 1, 2))):
            arguments[place] = self._unusual(call.entries[place], types[place], has_buffer)
        if target:
            arguments[types.index(ffi.typeof(target))] = target

        code = ResultCode(self.invoke(call.name, *arguments))
        if code and "internal error" in self.library._last_reason():
            raise NnapiError(call.name, code, self.library._last_reason())
        if not code:
            self._take_result(call, arguments[-1], must_wait=bool(target))
        is_query = "_get" in call.name or "_create" in call.name
        return not is_query and (not code or any(word in call.name for word in _FINAL))

    def free_any(self):
        kept = vars(self).values()
        if loose := [h for _, h in self._owned if not any(h is each for each in kept)]:
            self.free(pick(self.rng, loose))

    def _take_result(self, call, result, must_wait):
        if call.name == "Event_getSyncFenceFd":
            os.close(result[0])
        elif kind := call._created_kind(self):
            self.adopt(kind, result[0])
            if kind == "Event" and must_wait:
                self.invoke("Event_wait", result[0])

    def _live(self, type):
        return [handle for _, handle in self._owned if ffi.typeof(handle) is type]

    def _usual(self, entry, type):
        if entry is OUT:
            return ffi.new(ffi.getctype(type.item, "[]"), _ROOM)
        if (live := self._live(type)) and self.rng.random() < 0.7:
            return pick(self.rng, live[-3:])
        if entry is None and type.item.kind == "pointer":
            entry = "events"
        value = getattr(self, entry.rstrip("!")) if isinstance(entry, str) else entry
        return (value * _ROOM)[:_ROOM] if isinstance(value, list) else value

    @property
    def events(self):
        return [pick(self.rng, self._live(ffi.typeof("ANeuralNetworksEvent*")) or [None])]

    def _unusual(self, entry, type, has_buffer):
        rng = self.rng
        if entry == "fd":  # Any other descriptor may be one that never becomes ready.
            return pick(rng, (-1, 2**31 - 1, self.fd))
        if type.kind == "primitive":
            return self._number(type, small=has_buffer and type.cname in ("size_t", "uint32_t"))
        if rng.random() < 0.25:
            return None
        if type is ffi.typeof("ANeuralNetworksOperandType*"):
            return self._operand_type()
        if type is ffi.typeof("ANeuralNetworksCompilation*"):
            return self.open_sizes
        if entry == "two_scales":
            scales = extreme_values(rng, np.dtype("float32"), rng.integers(1, 4)).tolist()
            return self.channels(self._number(ffi.typeof("uint32_t")), scales)
        if isinstance(entry, list):
            return [self._number(type.item) for _ in range(4)] * (_ROOM // 4)
        if entry is _OURS:
            return pick(rng, (b"", b"\xff%s%n", b"x" * 5000))
        return self._usual(entry, type)

    def _number(self, type, small=False):
        if small or self.rng.random() < 0.6:
            number = pick(self.rng, (0, 1, 2, 3, 4, 8, 12, int(self.rng.integers(110))))
        elif type.cname == "float":
            return extreme_values(self.rng, np.dtype("float32"), ()).item()
        else:
            number = extreme_values(self.rng, np.dtype("int64"), ()).item()
        return int(ffi.cast(type, number))

    def _operand_type(self):
        rng, size = self.rng, ffi.typeof("uint32_t")
        code = pick(rng, [*OperandCode, *[OperandCode.TENSOR_FLOAT32] * 20, -1, 10000, 10001])
        shape = [self._number(size) for _ in range(pick(rng, (0, 1, 1, 2, 2, 4, 12, 13, 40)))]
        shape = pick(rng, (shape, shape, [1, 2], [2, 1], [2], [0]))
        if rng.random() < 0.6:
            return OperandType(code, shape)
        return OperandType(code, shape, *(self._number(ffi.typeof(t)) for t in ("float", "int")))


class MeddledLibrary(Library):
    """Lets a meddler at the objects of a program, before some of the program's own calls."""

    def __init__(self, meddler, share):
        super().__init__()
        self._meddler, self._share = meddler, share
        self.is_disturbed = False

    def _call(self, name, *arguments, **keywords):
        meddler = self._meddler
        meddler._kept += arguments  # What the meddler makes of the program's objects outlives them.
        is_method = "_create" not in name and not name.startswith(("_", "Device"))
        if is_method and meddler.rng.random() < self._share:
            self.is_disturbed |= meddler.meddle(arguments[0])
        super()._call(name, *arguments, **keywords)


@capped(4 * GIGABYTE)  # Each event keeps the stack of its thread.
def run_case(rng):
    with closing(Meddler(rng)) as meddler:
        library = MeddledLibrary(meddler, pick(rng, (0.02, 0.05, 0.2)))
        outcome = run_trial(pick(rng, trials([draw_case(rng)], _MODES)), library)
        is_right = outcome.verdict is Verdict.PASSED
        if not is_right and (not library.is_disturbed or "internal error" in outcome.reason):
            raise TrialError(outcome.reason)

        for _ in range(rng.integers(100)):
            meddler.meddle() if rng.random() < 0.9 else meddler.free_any()
        while rng.random() < 0.9:
            meddler.free_any()
        assert meddler.compilation.run([1, 2], [3, 4])[0].tolist() == [4, 6]
    return is_right

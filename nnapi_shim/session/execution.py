"""An execution, by bare C calls: a client.Execution takes longer to make than small models run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from nnapi_shim._ffi import ffi
from nnapi_shim._frontend import Array, Shape
from nnapi_shim.client import Compilation, Memory, NnapiError
from nnapi_shim.tflite.library.target import EXTENSION

_EMPTY_INPUTS = ffi.integer_const("SHIM_ATTRIBUTE_EMPTY_INPUTS")
_MAX_RANK = ffi.integer_const("SHIM_MAX_RANK")
_LONGEST_NS = 2**63

Storage = Array | Memory


class Execution:
    """Bound for good. Each type is an ANeuralNetworksOperandType*, or NULL."""

    def __init__(
        self,
        compilation: Compilation,
        inputs: Sequence[tuple[Any, Storage]],
        outputs: Sequence[tuple[Any, Storage]],
        *,
        reusable: bool,
        has_empty_input: bool,
    ) -> None:
        self._library = library = compilation.library
        self._kept = compilation, inputs, outputs
        created = library._get("ANeuralNetworksExecution*", "Execution_create", compilation._handle)
        self._handle = ffi.gc(
            created, partial(_free, library._function("Execution_free"), compilation)
        )
        if reusable:
            self._call("setReusable", True)
        if library._has("Execution_setLoopTimeout"):
            self._call("setLoopTimeout", _LONGEST_NS)
        if has_empty_input:
            self._call("addExtensionAttribute", EXTENSION.encode(), _EMPTY_INPUTS, ffi.NULL, 0)
        for side, ports in (("Input", inputs), ("Output", outputs)):
            for index, (type, storage) in enumerate(ports):
                if isinstance(storage, np.ndarray):
                    self._call(f"set{side}", index, type, ffi.from_buffer(storage), storage.nbytes)
                else:
                    self._call(
                        f"set{side}FromMemory", index, type, storage._handle, 0, storage.size
                    )
        is_old = not library._has("Execution_compute")
        self._compute = None if is_old else library._function("Execution_compute")
        self._mute = library._private.mute_refusals if library._private else bool

    def compute(self) -> None:
        """A failure is raised as an NnapiError, and so is not logged."""
        was_muted = self._mute(True)
        try:
            if self._compute is None:
                self._start_and_wait()
            elif code := self._compute(self._handle):
                reason = self._library._last_reason()
                raise NnapiError("ANeuralNetworksExecution_compute", code, reason)
        finally:
            self._mute(was_muted)

    def output_shape(self, index: int) -> Shape:
        """In the last run, whether or not the buffer was large enough."""
        rank, sizes = ffi.new("uint32_t*"), ffi.new("uint32_t[]", _MAX_RANK)
        function = self._library._function
        function("Execution_getOutputOperandRank")(self._handle, index, rank)
        if 0 < rank[0] <= _MAX_RANK:
            function("Execution_getOutputOperandDimensions")(self._handle, index, sizes)
        return tuple(sizes)[: rank[0]]

    def _start_and_wait(self) -> None:
        event = self._library._get("ANeuralNetworksEvent*", "Execution_startCompute", self._handle)
        try:
            self._library._call("Event_wait", event)
        finally:
            self._library._function("Event_free")(event)

    def _call(self, name: str, *arguments: Any) -> None:
        self._library._call(f"Execution_{name}", self._handle, *arguments)


def _free(free: Any, _outlives_it: Compilation, handle: Any) -> None:
    free(handle)

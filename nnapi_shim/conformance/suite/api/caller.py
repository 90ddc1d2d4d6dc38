"""Calls the C API as a C program would, right or wrong, and holds each call to its result code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnapi_shim._ffi import ffi
from nnapi_shim.client import Library, OperandType, ResultCode
from nnapi_shim.client._library import Handle
from nnapi_shim.client._types import c_type
from nnapi_shim.conformance.cases import Array
from nnapi_shim.conformance.judge import TrialError

_CODE_NAMES = {code.value: code.name for code in ResultCode}


class Caller:
    """Functions are named without their prefix. Arguments may be None, arrays or client objects."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._kept: list[object] = []
        self._owned: list[tuple[str, Any]] = []

    def function(self, name: str) -> Any:
        return self.library._function(name)

    def invoke(self, name: str, *arguments: Any) -> int:
        return int(self.function(name)(*map(self._convert, arguments)))

    def expect(self, code: ResultCode, name: str, *arguments: Any, given: str = "") -> None:
        """`given` says what is special about the call."""
        actual = self.invoke(name, *arguments)
        if actual != code:
            outcome = f"{name} returned {_CODE_NAMES.get(actual, actual)}, expected {code.name}"
            raise TrialError(f"given {given}, {outcome}" if given else outcome)

    def ok(self, name: str, *arguments: Any) -> None:
        self.expect(ResultCode.NO_ERROR, name, *arguments)

    def get(self, ctype: str, name: str, *arguments: Any) -> Any:
        result = ffi.new(f"{ctype}*")
        self.ok(name, *arguments, result)
        return result[0]

    def new(self, kind: str, name: str, *arguments: Any) -> Any:
        """An object that `close` frees."""
        return self.adopt(kind, self.get(f"ANeuralNetworks{kind}*", name, *arguments))

    def adopt(self, kind: str, handle: Any) -> Any:
        self._owned.append((kind, handle))
        return handle

    def free(self, handle: Any) -> None:
        place = next(i for i, (_, owned) in enumerate(self._owned) if owned is handle)
        self.function(f"{self._owned.pop(place)[0]}_free")(handle)

    def close(self) -> None:
        while self._owned:
            self.free(self._owned[-1][1])

    def model(self, *types: OperandType) -> Any:
        """An unfinished model with operands of these types."""
        model = self.new("Model", "Model_create")
        for index, type in enumerate(types):
            self.ok("Model_addOperand", model, type)
            if type.channel_scales:
                channels = self.channels(type.channel_axis, type.channel_scales)
                self.ok("Model_setOperandSymmPerChannelQuantParams", model, index, channels)
        return model

    def channels(self, axis: int, scales: Sequence[float]) -> Any:
        self._kept.append(ffi.new("float[]", scales))
        fields = (axis, len(scales), self._kept[-1])
        return ffi.new("ANeuralNetworksSymmPerChannelQuantParams*", fields)

    def execution(
        self, compilation: Any, inputs: Sequence[Array] = (), outputs: Sequence[Array] = ()
    ) -> Any:
        execution = self.new("Execution", "Execution_create", compilation)
        for side, arrays in (("Input", inputs), ("Output", outputs)):
            for index, array in enumerate(arrays):
                self.ok(f"Execution_set{side}", execution, index, None, array, array.nbytes)
        return execution

    def _convert(self, argument: Any) -> Any:
        self._kept.append(argument)
        match argument:
            case None:
                return ffi.NULL
            case Handle():
                return argument._handle
            case np.ndarray():
                return ffi.from_buffer(argument)
            case OperandType():
                struct, sizes = c_type(argument)
                self._kept += [struct, sizes]
                return struct
            case list():
                return [self._convert(item) for item in argument]
        return argument

"""Calls the C API as a C program would, and holds each call to its result code and its log."""

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim._ffi import ffi
from nnapi_shim.client import OperandType, ResultCode
from nnapi_shim.client._library import Handle
from nnapi_shim.client._types import c_type

LIBRARY = ffi.dlopen(str(nnapi_shim.library_path()))


class Api:
    """Functions are named without their prefix. Arguments may be None, arrays or client objects."""

    def __init__(self, capfd):
        self._capfd = capfd
        self._kept = []
        self._owned = []

    def function(self, name):
        return getattr(LIBRARY, f"ANeuralNetworks{name}")

    def call(self, name, *arguments):
        """The result code, and the lines logged."""
        self._capfd.readouterr()
        code = self.function(name)(*map(self._convert, arguments))
        captured = self._capfd.readouterr()
        assert captured.out == ""
        return ResultCode(code), captured.err.splitlines()

    def ok(self, name, *arguments):
        assert self.call(name, *arguments) == (ResultCode.NO_ERROR, [])

    def refuses(self, code, name, *arguments):
        """Returns the one line that was logged."""
        actual, lines = self.call(name, *arguments)
        assert (actual, len(lines)) == (code, 1), (name, lines)
        assert lines[0].startswith("nnapi-shim: ")
        return lines[0]

    def get(self, ctype, name, *arguments):
        result = ffi.new(f"{ctype}*")
        self.ok(name, *arguments, result)
        return result[0]

    def new(self, kind, name, *arguments):
        """An object that is freed after the test."""
        return self.adopt(kind, self.get(f"ANeuralNetworks{kind}*", name, *arguments))

    def adopt(self, kind, handle):
        self._owned.append((kind, handle))
        return handle

    def free(self, handle):
        [(kind, _)] = [entry for entry in self._owned if entry[1] is handle]
        self._owned = [entry for entry in self._owned if entry[1] is not handle]
        self.function(f"{kind}_free")(handle)

    def close(self):
        while self._owned:
            self.free(self._owned[-1][1])

    def model(self, *types):
        """An unfinished model with operands of these types."""
        model = self.new("Model", "Model_create")
        for type in types:
            self.ok("Model_addOperand", model, type)
        return model

    def execution(self, compilation, inputs=(), outputs=()):
        execution = self.new("Execution", "Execution_create", compilation)
        for side, arrays in (("Input", inputs), ("Output", outputs)):
            for index, array in enumerate(arrays):
                self.ok(f"Execution_set{side}", execution, index, None, array, array.nbytes)
        return execution

    def _convert(self, argument):
        self._kept.append(argument)
        match argument:
            case None:
                return ffi.NULL
            case Handle():
                return argument._handle
            case np.ndarray():
                return ffi.from_buffer(argument)
            case OperandType():
                self._kept.append(c_type(argument))
                return self._kept[-1][0]
            case list():
                return [self._convert(item) for item in argument]
        return argument


@pytest.fixture
def api(capfd, monkeypatch):
    monkeypatch.delenv("NNAPI_SHIM_LOG", raising=False)
    monkeypatch.delenv("NNAPI_SHIM_LENIENT", raising=False)
    api = Api(capfd)
    yield api
    api.close()

"""Calls the C API as a C program would, and holds each call to its result code and its log."""

from contextlib import closing

import pytest

from nnapi_shim.client import Event, Library, OperandType, ResultCode
from nnapi_shim.conformance.suite.api.world import World

EXTENSION = b"org.nnapi_shim.tflite"


class Api(World):
    """Our library is silent about a call that succeeds, and logs one line about one it refuses."""

    def __init__(self, capfd):
        super().__init__(Library())
        self._capfd = capfd
        self.refusals = []  # The function, and the line that it logged.

    def call(self, name, *arguments):
        """The result code, and the lines logged."""
        self._capfd.readouterr()
        return ResultCode(self.invoke(name, *arguments)), self._logged()

    def expect(self, code, name, *arguments, given=""):
        # A computation that has been started logs from its own thread, at any time up to the wait.
        if name != "Event_wait":
            self._capfd.readouterr()
        super().expect(code, name, *arguments, given=given)
        if name.startswith("Execution_startCompute") and code == ResultCode.NO_ERROR:
            return
        lines = self._logged()
        if code != ResultCode.OUTPUT_INSUFFICIENT_SIZE:  # The way to ask for a size is no fault.
            assert len(lines) == (code != ResultCode.NO_ERROR), (name, lines)
            assert all(line.startswith("nnapi-shim: ") for line in lines)
            self.refusals += [(name, line) for line in lines]

    def refuses(self, code, name, *arguments):
        """Returns the one line that was logged."""
        self.expect(code, name, *arguments)
        return self.refusals[-1][1]

    def _logged(self):
        captured = self._capfd.readouterr()
        assert captured.out == ""
        return captured.err.splitlines()

    @property
    def open_model(self):
        """Operand 5 has a type of our extension."""
        model = super().open_model
        code = self.get("int32_t", "Model_getExtensionOperandType", model, EXTENSION, 0)
        self.ok("Model_addOperand", model, OperandType(code, (2,)))
        return model

    @property
    def fence(self):
        return Event.from_fence(self.fd)  # A file is always ready.

    @property
    def fences(self):
        return [self.fence]


@pytest.fixture
def api(capfd, monkeypatch):
    monkeypatch.delenv("NNAPI_SHIM_LOG", raising=False)
    monkeypatch.delenv("NNAPI_SHIM_LENIENT", raising=False)
    with closing(Api(capfd)) as api:
        yield api

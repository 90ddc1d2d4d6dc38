"""A BLOB from the library under test, or from one that it links to."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim.client import Library, Memory
from nnapi_shim.conformance.judge import TrialError

_BLOB: int = ffi.integer_const("AHARDWAREBUFFER_FORMAT_BLOB")
_USAGE = sum(ffi.integer_const(f"AHARDWAREBUFFER_USAGE_CPU_{w}_OFTEN") for w in ("READ", "WRITE"))


class HardwareBuffer:
    """Raises NotImplementedError if the library has none."""

    def __init__(self, library: Library, contents: bytes) -> None:
        self._library, self._size = library, len(contents)
        handle = ffi.new("AHardwareBuffer**")
        self._call(
            "allocate", ffi.new("AHardwareBuffer_Desc*", (self._size, 1, 1, _BLOB, _USAGE)), handle
        )
        self._handle = handle[0]
        weakref.finalize(self, self._function("release"), self._handle).atexit = False
        self.write(contents)

    @property
    def memory(self) -> Memory:
        """A new one. Android wants the buffer to outlive it, so it holds on to this."""
        memory = Memory(self._library, "Memory", "Memory_createFromAHardwareBuffer", self._handle)
        memory.size = self._size
        memory._kept.append(self)
        return memory

    def write(self, contents: bytes) -> None:
        with self._locked() as data:
            data[:] = contents

    def read(self) -> bytes:
        with self._locked() as data:
            return bytes(data)

    @contextmanager
    def _locked(self) -> Iterator[Any]:
        address = ffi.new("void**")
        self._call("lock", self._handle, _USAGE, -1, ffi.NULL, address)
        yield ffi.buffer(address[0], self._size)
        self._call("unlock", self._handle, ffi.NULL)

    def _function(self, name: str) -> Any:
        try:
            return getattr(self._library._symbols, f"AHardwareBuffer_{name}")
        except ffi.error:
            raise NotImplementedError(f"{self._library.path} has no hardware buffers") from None

    def _call(self, name: str, *arguments: Any) -> None:
        if code := self._function(name)(*arguments):
            raise TrialError(f"AHardwareBuffer_{name} failed: {os.strerror(abs(code))}")

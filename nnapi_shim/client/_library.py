"""A loaded NNAPI library, its devices, and how calls into it are made and checked."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from nnapi_shim import library_path
from nnapi_shim._cached import cached_property
from nnapi_shim._enums import DeviceTypeCode, FeatureLevelCode, ResultCode
from nnapi_shim._ffi import ffi
from nnapi_shim.client._support_library import table_functions

_PREFIX = "ANeuralNetworks"

# A library too old to state its feature level shows it by the functions it has.
_FIRST_FUNCTION_OF_LEVEL = {
    FeatureLevelCode.LEVEL_4: "Compilation_setTimeout",
    FeatureLevelCode.LEVEL_3: "_getDeviceCount",
    FeatureLevelCode.LEVEL_2: "Model_relaxComputationFloat32toFloat16",
}


class NnapiError(Exception):
    """A C function returned a result code other than NO_ERROR."""

    def __init__(self, function: str, code: int, reason: str = "") -> None:
        super().__init__(function, code, reason)
        with suppress(ValueError):
            code = ResultCode(code)
        self.function = function
        self.code = code
        self.reason = reason  # Empty if the library gives none.

    def __str__(self) -> str:
        name = self.code.name if isinstance(self.code, ResultCode) else f"code {self.code}"
        return f"{self.function} returned {name}" + (f": {self.reason}" if self.reason else "")


class Library:
    """The NNAPI implementation in a shared library: by default the one of this package.

    It may also be a Support Library driver, whose compilations must name their devices.

    Raises OSError if the file cannot be loaded or is not NNAPI. A later call that needs a function
    which the library lacks raises NotImplementedError.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        # Always a full path: for a bare name, dlopen returns any loaded library with that SONAME.
        self.path = Path(library_path() if path is None else path).resolve()
        self._symbols = ffi.dlopen(str(self.path), ffi.RTLD_NOW | ffi.RTLD_NODELETE)
        self._table: dict[str, Any] = {}
        self._found: dict[str, Any] = {}
        if not self._has("Model_create"):
            self._table = table_functions(self._symbols, self.path)
        if not self._has("Model_create"):
            raise OSError(f"{self.path} is not an NNAPI library: it has no {_PREFIX}Model_create")

    def __repr__(self) -> str:
        return f"Library({str(self.path)!r})"

    @cached_property
    def feature_level(self) -> int:
        """A value of FeatureLevelCode, or a later one."""
        if self._has("_getRuntimeFeatureLevel"):
            return int(self._function("_getRuntimeFeatureLevel")())
        levels = (level for level, name in _FIRST_FUNCTION_OF_LEVEL.items() if self._has(name))
        return next(levels, FeatureLevelCode.LEVEL_1)

    @cached_property
    def devices(self) -> tuple[Device, ...]:
        """Empty before feature level 3, which introduced devices."""
        if not self._has("_getDeviceCount"):
            return ()
        return tuple(
            Device(self, self._get("ANeuralNetworksDevice*", "_getDevice", index))
            for index in range(self._get("uint32_t", "_getDeviceCount"))
        )

    def device(self, name: str) -> Device:
        """The device with this name. Raises LookupError."""
        for device in self.devices:
            if device.name == name:
                return device
        names = ", ".join(device.name for device in self.devices) or "none"
        raise LookupError(f"{self.path} has no device named {name!r}; it has: {names}")

    @property
    def default_loop_timeout(self) -> float:
        return float(self._function("_getDefaultLoopTimeout")() / 1e9)

    @property
    def maximum_loop_timeout(self) -> float:
        return float(self._function("_getMaximumLoopTimeout")() / 1e9)

    # The rest serves this package. Functions are named without their common prefix.

    def _find(self, name: str) -> Any:
        """None if the library lacks it."""
        if name not in self._found:
            try:
                found = self._table.get(_PREFIX + name) or getattr(self._symbols, _PREFIX + name)
            except ffi.error:
                return None
            self._found[name] = found
        return self._found[name]

    def _has(self, name: str) -> bool:
        return self._find(name) is not None

    def _function(self, name: str) -> Any:
        if (function := self._find(name)) is None:
            raise NotImplementedError(f"{self.path} has no {_PREFIX}{name}")
        return function

    def _call(self, name: str, *arguments: Any, allow: int = ResultCode.NO_ERROR) -> None:
        code = (self._found.get(name) or self._function(name))(*arguments)
        if code and code != allow:
            raise self._error(name, code)

    def _error(self, name: str, code: int) -> NnapiError:
        return NnapiError(_PREFIX + name, code, self._last_reason())

    def _get(self, ctype: str, name: str, *arguments: Any, allow: int = ResultCode.NO_ERROR) -> Any:
        """Calls a function whose last parameter receives a `ctype`, and returns that."""
        result = ffi.new(ctype + "*")
        self._call(name, *arguments, result, allow=allow)
        return result[0]

    def _device_array(self, devices: Iterable[Device | str]) -> tuple[list[Any], int]:
        chosen = [self.device(item) if isinstance(item, str) else item for item in devices]
        return [device._handle_in(self) for device in chosen], len(chosen)

    @cached_property
    def _is_ours(self) -> bool:
        return self.path == library_path().resolve()

    @property
    def _is_a_build_of_ours(self) -> bool:
        """Also true of a copy, of another installation's, and of a library that links to one."""
        try:
            return bool(self._symbols.nnapi_shim_private)
        except ffi.error:
            return False

    @cached_property
    def _private(self) -> Any:
        """The shim_client_calls of csrc/bridge/client_calls.h; None for another library."""
        if not self._is_ours:
            return None
        return ffi.cast("shim_client_calls*", self._symbols.nnapi_shim_private())

    def _last_reason(self) -> str:
        return _decode(self._private.last_refusal()) if self._private else ""

    @cached_property
    def _mute(self) -> Callable[[bool], bool]:
        """Returns whether this thread's refusals were muted before. Only ours can be."""
        return self._private.mute_refusals if self._private else bool

    @contextmanager
    def _muted(self) -> Iterator[None]:
        """Keeps this thread's refusals out of the log, for calls that are put as questions."""
        was_muted = self._mute(True)
        try:
            yield
        finally:
            self._mute(was_muted)


@cache
def default_library() -> Library:
    return Library()


def _decode(text: Any) -> str:
    return str(ffi.string(text), errors="replace")


def nanoseconds(seconds: float) -> int:
    """A timeout as NNAPI takes it. There 0 means none, so nothing positive may round to it."""
    if not seconds > 0:
        raise ValueError(f"a timeout must be positive, not {seconds}")
    return max(1, round(min(seconds * 1e9, 2**63)))


class Handle:
    """Something that a library has handed out."""

    def __init__(self, library: Library, handle: Any) -> None:
        self.library = library
        self._handle = handle

    @property
    def address(self) -> int:
        """The C pointer, for native code. It is valid while this object lives."""
        return int(ffi.cast("uintptr_t", self._handle))

    def _handle_in(self, library: Library) -> Any:
        """The pointer, for passing to `library`. Another library would crash on it."""
        if library.path != self.library.path:
            raise ValueError(f"this {type(self).__name__} belongs to {self.library.path}")
        return self._handle

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")


class Owner(Handle):
    """Creates a C object and frees it when collected, before anything in `_kept`."""

    def __init__(self, library: Library, kind: str, constructor: str, *arguments: Any) -> None:
        self._own(library, kind, library._get(f"{_PREFIX}{kind}*", constructor, *arguments))

    def _own(self, library: Library, kind: str, handle: Any) -> None:
        Handle.__init__(self, library, handle)
        self._kept: list[object] = []
        # Unlike __del__, this keeps the order even when the objects are part of a cycle.
        weakref.finalize(self, self._finalizer(kind)).atexit = False

    def _finalizer(self, kind: str) -> Callable[[], None]:
        """It must not refer to `self`."""
        free, handle, kept = self.library._function(f"{kind}_free"), self._handle, self._kept

        def finalize() -> None:
            free(handle)
            kept.clear()

        return finalize


class Device(Handle):
    """One of `Library.devices`."""

    def __repr__(self) -> str:
        return f"<Device {self.name}>"

    @cached_property
    def name(self) -> str:
        return self._text("Device_getName")

    @property
    def version(self) -> str:
        return self._text("Device_getVersion")

    @property
    def type(self) -> DeviceTypeCode:
        return DeviceTypeCode(self.library._get("int32_t", "Device_getType", self._handle))

    @property
    def feature_level(self) -> int:
        return int(self.library._get("int64_t", "Device_getFeatureLevel", self._handle))

    def supports_extension(self, name: str) -> bool:
        query = "Device_getExtensionSupport"
        return self.library._has(query) and bool(
            self.library._get("bool", query, self._handle, name.encode())
        )

    def wait(self) -> None:
        """Blocks until the device is ready for use."""
        self.library._call("Device_wait", self._handle)

    def _text(self, query: str) -> str:
        return _decode(self.library._get("char*", query, self._handle))

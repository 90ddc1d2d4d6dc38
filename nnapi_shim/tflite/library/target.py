"""The NNAPI library and the devices that a delegate drives."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.client import Device, FeatureLevelCode, Library, NnapiError
from nnapi_shim.tflite.library.devices import CPU, GPU, REFERENCE
from nnapi_shim.tflite.library.options import OptionError, Options
from nnapi_shim.tflite.library.private import (
    check_answer,
    own_library,
    private_calls,
    refusals_muted,
)
from nnapi_shim.tflite.model.refusals import Declined

EXTENSION = "org.nnapi_shim.tflite"
_FLUSH_DENORMALS = (EXTENSION, ffi.integer_const("SHIM_ATTRIBUTE_FLUSH_DENORMALS"))
_PLACEMENT = (EXTENSION, ffi.integer_const("SHIM_ATTRIBUTE_PLACEMENT"))


class Variables(NamedTuple):
    """What the environment says where the options say nothing. Each is empty if it is unset."""

    cache_dir: str = ""
    device: str = ""
    schedule: str = ""

    @staticmethod
    def read(*texts: Any) -> "Variables":
        """From C strings, which may be NULL."""
        return Variables(*(os.fsdecode(ffi.string(text)) if text else "" for text in texts))


class Target:
    """Raises OptionError if the options name a library or a device that is not there."""

    def __init__(self, options: Options, variables: Variables | None = None) -> None:
        """The variables are the present ones unless they are given."""
        self.options = options
        try:
            self.library = Library(options.nnapi_library or None)
            if options.nnapi_library:
                _ = self.library.devices
        except (OSError, NnapiError) as error:
            raise OptionError(f"option nnapi_library: {error}") from None
        self.is_ours = self.library.path == own_library().path
        self.functions = _functions(self.library)
        variables = (variables or present_variables()) if self.is_ours else Variables()
        self.device_name = options.accelerator_name or variables.device  # Empty for any.
        self.devices = self._choose_devices()  # None leaves the choice to the library.
        self.takes_schedules = self.is_ours and self.device_name in ("", CPU, GPU)
        self.schedule_paths = self._choose_schedules(variables)
        self.runs_everything = self.is_ours and self.devices is None
        self.feature_level = self.library.feature_level
        if self.devices:
            best_device = max(device.feature_level for device in self.devices)
            self.feature_level = min(self.feature_level, best_device)
        self.has_only_our_devices = self.is_ours and all(
            device.supports_extension(EXTENSION) for device in self.devices or self.library.devices
        )
        # Few drivers take a model whose sizes are open.
        allowed = options.allow_dynamic_dimensions
        self.leaves_sizes_open = self.has_only_our_devices if allowed is None else allowed
        # Whether the delegate's C half may store what is decided, and repeat it.
        self.can_replay = (
            self.has_only_our_devices
            and self.device_name != GPU
            and not options.max_compilation_timeout_duration_ns
        )
        # Empty for none.
        self.cache_dir = variables.cache_dir if options.cache_dir is None else options.cache_dir
        if self.cache_dir and not options.model_token and not self.is_ours:
            raise OptionError("option cache_dir needs model_token with another NNAPI library")
        if self.cache_dir:
            with suppress(OSError):  # A folder that cannot be written costs only a recompile.
                self.cache_dir = str(Path(self.cache_dir).absolute())
                Path(self.cache_dir).mkdir(parents=True, exist_ok=True)

    def has(self, level: FeatureLevelCode) -> bool:
        """Whether the library has the functions of this level."""
        return self.library.feature_level >= level

    def compilation_attributes(self, placement: bytes | None) -> dict[tuple[str, int], bytes]:
        """Our library is to flush denormals, as XNNPACK does. `placement` is for it alone."""
        attributes = {_FLUSH_DENORMALS: b""} if self.is_ours else {}
        return attributes if placement is None else attributes | {_PLACEMENT: placement}

    def check_listed(self, name: str) -> None:
        """Declines, saying what this machine lacks, unless our library has the device."""
        if self.is_ours:
            with refusals_muted():
                check_answer(private_calls().find_device(name.encode(errors="replace")))

    def device(self, name: str, asker: str) -> Device:
        """Raises OptionError, which for a device of ours says what this machine lacks."""
        try:
            self.check_listed(name)
            return self.library.device(name)
        except (Declined, LookupError) as error:
            raise OptionError(f"{asker}: {error}") from None

    def _choose_devices(self) -> Sequence[Device] | None:
        options, library = self.options, self.library
        if self.device_name:
            asker = "option accelerator_name" if options.accelerator_name else "NNAPI_SHIM_DEVICE"
            names = [GPU, CPU] if self.is_ours and self.device_name == GPU else [self.device_name]
            return [self.device(name, asker) for name in names]
        is_timed = (
            options.max_compilation_timeout_duration_ns or options.max_execution_timeout_duration_ns
        )
        if not library.devices or not (options.disallow_nnapi_cpu or is_timed):
            # A Support Library driver compiles only for devices that are named.
            return None if library._has("Compilation_create") else library.devices
        devices = [device for device in library.devices if device.name != REFERENCE]
        if not devices and options.disallow_nnapi_cpu:
            raise OptionError(f"option disallow_nnapi_cpu: {library.path} has no other device")
        # NNAPI keeps time only for work on a single device.
        return (devices or library.devices)[:1] if is_timed else devices

    def _choose_schedules(self, variables: Variables) -> str:
        if self.options.schedule is None:
            return variables.schedule if self.takes_schedules else ""
        if self.options.schedule and not self.takes_schedules:
            other = self.device_name if self.is_ours else self.library.path
            raise OptionError(f"option schedule is for {CPU} and {GPU}, not for {other}")
        return self.options.schedule


def _functions(library: Library) -> Any:
    """The nnapi_functions of delegate/bridge.h."""
    names = [name for name, _ in ffi.typeof("nnapi_functions").fields if library._has(name)]
    return ffi.new("nnapi_functions*", {name: library._function(name) for name in names})


def present_variables() -> Variables:
    ours = private_calls()
    return Variables.read(ours.setting_cache_dir(), ours.setting_device(), ours.setting_schedule())


@cache
def own_target(device_name: str = "") -> Target:
    """Our library, which works out shapes whichever library runs the model."""
    return Target(Options(accelerator_name=device_name), Variables())

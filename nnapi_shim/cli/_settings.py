"""From the shared options to what the delegate is loaded with."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

from nnapi_shim.cli._console import InputError

if TYPE_CHECKING:
    from nnapi_shim.toolkit.runners.base import Source


@dataclass(frozen=True)
class Settings:
    """For `open_delegated(content, settings.threads, **settings.options)`."""

    threads: int
    options: dict[str, Any]  # Each is text.
    takes_schedule: bool  # The devices suit one, and no option has named one.
    _unpacked: object = None  # A file that lasts as long as this does.

    def for_package(self, source: "Source") -> "Settings":
        """With the package's own schedule, if it has one and nothing stands against it."""
        from nnapi_shim.tflite.plugin.schedule_file import IN_PACKAGE, ScheduleError, parse_schedule

        files = source.files if self.takes_schedule and source.is_delegated else None
        if files is None or (content := files.find(IN_PACKAGE)) is None:
            return self
        path, unpacked = files.title(IN_PACKAGE), None
        try:
            parse_schedule(content, path)  # While it still has a name that the user knows.
        except ScheduleError as error:
            raise InputError(str(error)) from None
        if not files.path.is_dir():
            unpacked = NamedTemporaryFile(buffering=0, suffix="-schedule.json")  # noqa: SIM115
            unpacked.write(content)
            path = unpacked.name
        return replace(self, options=self.options | {"schedule": path}, _unpacked=unpacked)


def settle(
    device: str | None,
    library: Path | None,
    threads: int | None,
    option: Sequence[str] | None,
    default_threads: int | None = None,
) -> Settings:
    """Refuses a bad option, and a library or a device that is not there.

    Without `default_threads`, the default is the library's own: one for each usable core.
    """
    from nnapi_shim.tflite.library.options import parse_options
    from nnapi_shim.tflite.library.target import Target

    options = dict(map(_split, option or ()))
    flags = (
        ("--device", "accelerator_name", device),
        ("--library", "nnapi_library", library),
        ("--threads", "num_threads", threads),
    )
    for flag, key, value in flags:
        if value is not None and options.setdefault(key, str(value)) != str(value):
            raise InputError(f"{flag} {value} contradicts --option {key}={options[key]}")
    with refusing_options({key: flag for flag, key, value in flags if value is not None}):
        parsed = parse_options(options)
        target = Target(parsed)
    options.pop("num_threads", None)
    return Settings(
        max(parsed.num_threads, 0) or default_threads or usable_threads(),
        options,
        target.takes_schedules and parsed.schedule is None,
    )


@contextmanager
def refusing_options(flags: Mapping[str, str]) -> Iterator[None]:
    """Calls each of the delegate's options by the flag that the user gave for it."""
    from nnapi_shim.tflite.library.options import OptionError

    try:
        yield
    except OptionError as error:
        message = str(error)
        for key, flag in flags.items():
            message = message.replace(f"option {key}", flag, 1)
        raise InputError(message) from None


def usable_threads() -> int:
    from nnapi_shim import _native

    return _native.setting_threads()


def _split(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--option takes KEY=VALUE, not {text!r}")
    return key, value

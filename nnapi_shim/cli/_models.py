"""What the subcommands that take a model share: their options, and how the model is opened."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnapi_shim.cli import _crashes
from nnapi_shim.cli._console import InputError

if TYPE_CHECKING:
    from nnapi_shim.tflite.sources import Source

MOST_THREADS = 256
MODEL_HELP = "A .tflite file, or an nnpackage as a folder or a zip."

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
DeviceOption = Annotated[
    str | None, typer.Option("--device", metavar="NAME", help="One that `devices` lists.")
]
LibraryOption = Annotated[
    Path | None, typer.Option("--library", metavar="PATH", help="Another NNAPI library than ours.")
]
ThreadsOption = Annotated[
    int | None,
    typer.Option("--threads", metavar="N", min=1, max=MOST_THREADS, help="Threads on the CPU."),
]
DelegateOptions = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="For the delegate; may be repeated."),
]


@dataclass(frozen=True)
class Settings:
    """For `open_delegated(content, settings.threads, **settings.options)`."""

    threads: int
    options: dict[str, Any]  # Each is text.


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
    from nnapi_shim.tflite.options import OptionError, parse_options
    from nnapi_shim.tflite.target import Target

    options = dict(map(_split, option or ()))
    flags = (
        ("--device", "accelerator_name", device),
        ("--library", "nnapi_library", library),
        ("--threads", "num_threads", threads),
    )
    for flag, key, value in flags:
        if value is not None and options.setdefault(key, str(value)) != str(value):
            raise InputError(f"{flag} {value} contradicts --option {key}={options[key]}")
    try:
        parsed = parse_options(options)
        Target(parsed)
    except OptionError as error:
        message = str(error)
        for flag, key, value in flags:
            message = message if value is None else message.replace(f"option {key}", flag, 1)
        raise InputError(message) from None
    options.pop("num_threads", None)
    return Settings(max(parsed.num_threads, 0) or default_threads or usable_threads(), options)


def usable_threads() -> int:
    from nnapi_shim import _native

    return _native.setting_threads()


def _split(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--option takes KEY=VALUE, not {text!r}")
    return key, value


def open_model(path: Path) -> "Source":
    """A package's models come joined into one."""
    from nnapi_shim.tflite.model_files import ModelFileError
    from nnapi_shim.tflite.sources import open_source

    with blaming(path):
        try:
            return open_source(path)
        except ModelFileError as error:
            raise InputError(str(error)) from None


@contextmanager
def blaming(model: object) -> Iterator[None]:
    """The hosts raise these for a model that they cannot prepare or run, if they do not crash."""
    _crashes.suspect(str(model))
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{model}: {error}") from None
    except MemoryError:
        raise InputError(f"{model}: its tensors do not fit in memory") from None

"""What the subcommands that take a TFLite model share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nnapi_shim.cli._console import InputError


def load_model(path: Path) -> bytes:
    from nnapi_shim.tflite.interpreters import ModelFileError, read_model

    try:
        return read_model(path)
    except ModelFileError as error:
        raise InputError(str(error)) from None


@contextmanager
def blaming(model: object) -> Iterator[None]:
    """The hosts raise these for a model that they cannot prepare or run."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{model}: {error}") from None

"""The files that a command writes, and its refusals of them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from nnapi_shim.cli._console import InputError
from nnapi_shim.toolkit.files import replace_files


def check_writable(path: Path | None, read: Iterable[Path] = ()) -> None:
    """Refuses before the work what would fail after it, or would replace a file that it reads."""
    if path is None:
        return
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    is_replaced = path.is_file() or not path.exists()  # By a draft that is written beside it.
    changed = [path] * path.exists() + [path.resolve().parent] * is_replaced
    if not all(os.access(each, os.W_OK) for each in changed):
        raise InputError(f"cannot write {path}: permission denied")
    if path.is_file() and any(other.exists() and path.samefile(other) for other in read):
        raise InputError(f"cannot write {path}: this command reads it")


def write_files(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all have been written."""
    try:
        replace_files(contents)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None

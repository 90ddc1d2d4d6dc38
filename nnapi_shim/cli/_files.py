"""Writing the user's files whole, or not at all."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from nnapi_shim.cli._console import InputError


def check_writable(path: Path | None, read: Iterable[Path] = ()) -> None:
    """Refuses before the work what would fail after it, or would replace a file that it reads."""
    if path is None:
        return
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")
    if path.is_file() and any(other.exists() and path.samefile(other) for other in read):
        raise InputError(f"cannot write {path}: this command reads it")


def write_files(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all have been written."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if path.exists() and not path.is_file():  # A pipe or a device.
                path.write_bytes(content)
                continue
            drafts[path] = path.resolve().with_name(f".nnapi-shim-{os.urandom(8).hex()}")
            drafts[path].write_bytes(content)
            if path.exists():
                shutil.copymode(path, drafts[path])
        for path, draft in drafts.items():
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        for draft in filter(Path.exists, drafts.values()):
            draft.unlink()

"""Saving a file for a model: by itself, or into a copy of the model's package."""

import io
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from nnapi_shim.cli._console import InputError
from nnapi_shim.cli._files import check_writable, write_files
from nnapi_shim.toolkit.runners.base import Source


def saver(source: Source, name: str, output: Path, read: Iterable[Path]) -> Callable[[bytes], None]:
    """Refuses now what it can. In a package the file has this `name`.

    An `output` with the suffix of `name` is the file alone, one with that of a zip archive is an
    archive, and any other is a folder.
    """
    files, original, suffix = source.files, Path(source.name), output.suffix.lower()
    if files is None or suffix == Path(name).suffix:
        check_writable(output, [original, *read])
        return lambda content: write_files({output: content})
    if output.resolve().is_relative_to(original.resolve()):
        raise InputError(f"cannot write {output}: the copy must lie outside {original}")
    copy = {each: files.read(each) for each in files.names()}
    if suffix == ".zip" or (original.is_file() and suffix and suffix == original.suffix.lower()):
        check_writable(output, read)
        return lambda content: write_files({output: _zipped(copy | {name: content})})
    _check_folder(output, name)
    return lambda content: _write_folder(output, copy | {name: content})


def _zipped(contents: Mapping[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return stream.getvalue()


def _check_folder(folder: Path, name: str) -> None:
    """Only an earlier copy is written over."""
    if not folder.exists():
        check_writable(folder)
    elif not folder.is_dir():
        raise InputError(f"cannot write the package {folder}: it is a file")
    elif any(folder.iterdir()) and not (folder / name).is_file():
        raise InputError(f"cannot write the package {folder}: it holds other files")


def _write_folder(folder: Path, contents: Mapping[str, bytes]) -> None:
    for name in contents:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write_files({folder / name: content for name, content in contents.items()})

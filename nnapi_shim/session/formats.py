"""Telling a model's format by its content, and a model from the files that get mistaken for one."""

import mmap
import os
import re
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from nnapi_shim._frontend import Frontend, ModelError

if TYPE_CHECKING:
    from nnapi_shim.tflite.library.target import Target

MAX_BYTES = 2**31  # Of a flatbuffer, and so of anything that is unpacked from an archive.
HEAD_BYTES = 64  # Enough to tell what a file is.
_MIN_MAPPED_BYTES = 8 << 20  # A smaller file is copied, which spares each run a look at it.

_FORMATS = {
    rb"....TFL3": "tflite",  # After the offset of the root table.
    rb"....CIR0": "circle",
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]": "onnx",  # The IR version, then any field.
}
_LOOKALIKES = {
    rb"\Z": "empty",
    rb"(\xef\xbb\xbf)?version https://git-lfs": "a Git LFS pointer; run `git lfs pull` to get it",
    rb"PK\x03\x04": "a zip archive, not a model",
    rb"\x1f\x8b": "compressed with gzip; unpack it first",
    rb"\x89HDF": "an HDF5 file, not a model",
    rb"(?i)\s*<(!doctype|html)": "a web page, not the model that it offers for download",
}
FORMAT_NAMES = tuple(_FORMATS.values())


class MappedFile(mmap.mmap):
    """Writing over the file changes its pages, and reading past a new end kills the process."""

    def __init__(self, descriptor: int, length: int, *, access: int) -> None:
        self._descriptor = os.dup(descriptor)
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._first_stamp = self._stamp()

    def has_changed(self) -> bool:
        return self._stamp() != self._first_stamp

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class ModelFile:
    name: str
    content: memoryview
    format: str
    path: Path | None = None  # The files that it refers to lie beside it.

    @classmethod
    def of(cls, name: str, content: memoryview, path: Path | None = None) -> "ModelFile":
        """Raises ModelError for what is no model."""
        if format := format_of(content):
            return cls(name, content, format, path)
        if what := describe_other(content):
            raise ModelError(f"{name} is {what}")
        if name.lower().endswith(".onnx"):  # Protobuf lets a writer put the fields in any order.
            return cls(name, content, "onnx", path)
        raise ModelError(f"{name} is not a TFLite, circle or ONNX model")

    @property
    def lasting_mapping(self) -> MappedFile | None:
        """Where the weights are read from while the model runs. The onnx package copies them."""
        owner = self.content.obj
        return owner if isinstance(owner, MappedFile) and self.format != "onnx" else None

    def open(self, target: "Target") -> Frontend:
        """Only the reader that is needed is imported."""
        if self.format != "onnx":
            from nnapi_shim.tflite.file.frontend import FileFrontend

            return FileFrontend(self.content, target)
        try:
            from nnapi_shim.onnx.frontend import OnnxFrontend
        except ModuleNotFoundError:
            raise ModelError("an ONNX model needs `pip install 'nnapi-shim[onnx]'`") from None
        return OnnxFrontend(self.content, self.path, target)


def format_of(content: bytes | memoryview) -> str | None:
    return _match(_FORMATS, content)


def describe_other(content: bytes | memoryview) -> str | None:
    return _match(_LOOKALIKES, content)


def _match(signs: dict[bytes, str], content: bytes | memoryview) -> str | None:
    head = bytes(content[:HEAD_BYTES])
    return next((what for sign, what in signs.items() if re.match(sign, head, re.S)), None)


def map_file(file: BinaryIO) -> memoryview:
    """What cannot be mapped, such as a pipe, is read to its end only if it is a model."""
    size = os.fstat(file.fileno()).st_size
    if 0 < size < _MIN_MAPPED_BYTES:
        return memoryview(file.read())
    try:
        return memoryview(MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ))
    except (OSError, ValueError):
        head = file.read(HEAD_BYTES)
        return memoryview(head + file.read() if format_of(head) else head)

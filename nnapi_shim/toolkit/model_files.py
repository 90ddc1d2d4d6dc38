"""Telling a TFLite model from the other files that get mistaken for one."""

import re

MAX_BYTES = 2**31  # Of a flatbuffer, and so of anything that is unpacked from an archive.
HEAD_BYTES = 64  # Enough to tell what a file is.

_ONNX = "an ONNX model; convert it to TFLite first"
_LOOKALIKES = {
    rb"\Z": "empty",
    rb"(\xef\xbb\xbf)?version https://git-lfs": "a Git LFS pointer; run `git lfs pull` to get it",
    rb"....CIR0": "a circle model, which only Samsung's ONE runs; use the .tflite it was made from",
    rb"PK\x03\x04": "a zip archive, not a TFLite model",
    rb"\x1f\x8b": "compressed with gzip; unpack it first",
    rb"\x89HDF": "an HDF5 file, not a TFLite model",
    rb"(?i)\s*<(!doctype|html)": "a web page, not the model that it offers for download",
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]": _ONNX,  # Its IR version, then a later field.
}


class FileError(Exception):
    """The message names the file and says why it is of no use."""


def is_model(head: bytes) -> bool:
    return head[4:8] == b"TFL3"  # After the offset of the root table.


def check_model(name: str, content: bytes) -> bytes:
    """Returns the content if LiteRT can load it."""
    if not is_model(content):
        raise FileError(f"{name} is {describe_other(content) or _guess(name)}")
    from nnapi_shim.toolkit.interpreters import open_unprepared  # The command starts without it.

    try:
        open_unprepared(content)
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise FileError(f"{name} is cut short, damaged or too new: {cause}") from None
    return content


def describe_other(head: bytes) -> str | None:
    return next((what for sign, what in _LOOKALIKES.items() if re.match(sign, head, re.S)), None)


def _guess(name: str) -> str:
    return _ONNX if name.lower().endswith(".onnx") else "not a TFLite model"

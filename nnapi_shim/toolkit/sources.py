"""Opening a file or an nnpackage for a command."""

from pathlib import Path

from nnapi_shim._frontend import ModelError
from nnapi_shim.session.bundle import Bundle, open_bundle
from nnapi_shim.toolkit.runners.base import Source
from nnapi_shim.toolkit.runners.delegated import DelegatedSource


def open_any(path: Path) -> Source:
    """LiteRT and the delegate run what is all TFLite, and a Session the rest. Raises ModelError."""
    found = _find(path)
    if all(file.format == "tflite" for file in found.models):
        return DelegatedSource.of(found)

    from nnapi_shim.toolkit.runners.hostless import SessionSource

    return SessionSource.of(found)


def open_for_delegate(path: Path) -> DelegatedSource:
    """For what only works under the delegate."""
    found = _find(path)
    for file in found.models:
        if file.format != "tflite":
            raise ModelError(f"{file.name} is a circle or ONNX model; this takes only TFLite")
    return DelegatedSource.of(found)


def _find(path: Path) -> Bundle:
    try:
        return open_bundle(path)
    except OSError as error:
        raise ModelError(f"{error.filename or path}: {error.strerror}") from None

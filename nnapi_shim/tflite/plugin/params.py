"""Reading a builtin's options out of the host's struct."""

import struct
from collections.abc import Iterator
from itertools import islice
from types import SimpleNamespace
from typing import Any

from nnapi_shim._enums import Release
from nnapi_shim._ffi import ffi
from nnapi_shim.tflite.model.refusals import Unsupported
from nnapi_shim.tflite.plugin.layouts import GROWN, MEMBERS, field_types


def read_params(builtin: str, version: int, address: Any, release: Release) -> SimpleNamespace:
    """The fields by name, with zeros for those that the node or the host lacks.

    Declines if the host may or may not have a field.
    """
    if not (types := field_types(builtin)):
        return SimpleNamespace()
    members = [MEMBERS[kind] for kind in types.values()]
    reader = struct.Struct("".join(members))
    size = reader.size
    since_release, since_version = GROWN.get(builtin, ("TOO_OLD", 0))
    if release < Release[since_release] and version < since_version:
        if since_release == "TFLITE_2_14":  # Nothing tells the releases before it apart.
            raise Unsupported(
                f"a host older than TFLite 2.14 may lack its option {list(types)[-1]}"
            )
        size = struct.calcsize("".join(members[:-1]))
    stored = bytes(ffi.buffer(address, size)) if address else b""
    values = iter(reader.unpack(stored.ljust(reader.size, b"\0")))
    return SimpleNamespace(**{name: _take(kind, values) for name, kind in types.items()})


def _take(kind: str, values: Iterator[Any]) -> Any:
    *contents, last = islice(values, len(MEMBERS[kind]))
    if kind == "text":
        return ffi.string(ffi.cast("char*", last)).decode(errors="backslashreplace") if last else ""
    if kind == "bytes":
        return bytes(ffi.buffer(ffi.cast("char*", contents[0]), last))
    return tuple(contents[:last]) if contents else last

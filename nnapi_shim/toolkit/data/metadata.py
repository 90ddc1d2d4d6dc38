"""What a model's publisher may have put in it: how to scale a picture, and the labels."""

import io
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from flatbuffers import number_types, table

from nnapi_shim.toolkit.data.photos import Scaling

# Numbers of fields, in the schemas of the model and of TFLite Support's metadata.
_SUBGRAPHS, _INPUTS, _OUTPUTS, _PROCESS_UNITS, _FILES = 3, 2, 3, 4, 6
_UNIT_KIND, _UNIT_OPTIONS, _NORMALIZATION = 0, 1, 1
_MEAN, _DEVIATION = 0, 1
_FILE_NAME, _FILE_KIND, _FILE_LOCALE = 0, 2, 3
_AXIS_LABELS, _VALUE_LABELS = 2, 3  # Kinds of file.

_MAX_LABEL_BYTES = 1 << 24
# LiteRT checks neither the metadata nor the archive, so what cannot be read counts as absent.
_DAMAGE = (LookupError, TypeError, ValueError, struct.error)
_ARCHIVE_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


class PackedLabels(NamedTuple):
    output: int
    name_values: bool  # The output holds classes' numbers. Else an axis has a score for each.
    content: bytes


def stated_scaling(content: bytes, position: int) -> Scaling | None:
    with suppress(*_DAMAGE):
        subgraph = _tables(_root(content), _SUBGRAPHS)[0]
        for unit in _tables(_tables(subgraph, _INPUTS)[position], _PROCESS_UNITS):
            if _byte(unit, _UNIT_KIND) == _NORMALIZATION:
                options = table.Table(
                    unit.Bytes, unit.Indirect(unit.Pos + _field(unit, _UNIT_OPTIONS))
                )
                mean, deviation = _floats(options, _MEAN), _floats(options, _DEVIATION)
                formula = f"(pixel - {_listed(mean)}) / {_listed(deviation)}"
                stated = Scaling(mean, deviation, f"scaled as its metadata say, {formula}")
                return stated if all(deviation) else None
    return None


def packed_labels(content: bytes) -> Iterator[PackedLabels]:
    """For each output that has any. A model with metadata is also a zip archive of its files."""
    with suppress(*_DAMAGE, *_ARCHIVE_DAMAGE), zipfile.ZipFile(io.BytesIO(content)) as archive:
        for position, output in enumerate(
            _tables(_tables(_root(content), _SUBGRAPHS)[0], _OUTPUTS)
        ):
            with suppress(*_DAMAGE):
                files = _tables(output, _FILES)
                labels = [f for f in files if _byte(f, _FILE_KIND) in (_AXIS_LABELS, _VALUE_LABELS)]
                file = max(labels, key=_locale_match)  # Of equals the first, which is the default.
                entry = archive.getinfo(_text(file, _FILE_NAME))
                if entry.file_size <= _MAX_LABEL_BYTES:
                    name_values = _byte(file, _FILE_KIND) == _VALUE_LABELS
                    yield PackedLabels(position, name_values, archive.read(entry))


def _locale_match(file: Any) -> tuple[bool, bool]:
    """Whether it is in the user's language, and also of the user's region."""
    wanted = os.getenv("LC_ALL") or os.getenv("LC_MESSAGES") or os.getenv("LANG") or "C"
    own, users = (re.split("[-_.@]", x.lower())[:2] for x in (_text(file, _FILE_LOCALE), wanted))
    return own[0] == users[0], own == users


def _root(content: bytes) -> Any:
    from ai_edge_litert.schema_py_generated import Model

    model = Model.GetRootAs(content)
    entries = map(model.Metadata, range(model.MetadataLength()))
    buffers = {entry.Name(): entry.Buffer() for entry in entries}
    data = bytes(model.Buffers(buffers[b"TFLITE_METADATA"]).DataAsNumpy())
    return table.Table(data, *struct.unpack_from("<I", data))


def _offset(record: Any, number: int) -> int:
    """0 for a field that is left out."""
    return int(record.Offset(4 + 2 * number))


def _field(record: Any, number: int) -> int:
    if offset := _offset(record, number):
        return offset
    raise LookupError


def _byte(record: Any, number: int) -> int:
    offset = _offset(record, number)
    return int(record.Bytes[record.Pos + offset]) if offset else 0


def _text(record: Any, number: int) -> str:
    offset = _offset(record, number)
    return str(record.String(record.Pos + offset), "utf-8") if offset else ""


def _tables(record: Any, number: int) -> list[Any]:
    field = _field(record, number)
    places = (record.Vector(field) + 4 * i for i in range(record.VectorLen(field)))
    return [table.Table(record.Bytes, record.Indirect(place)) for place in places]


def _floats(record: Any, number: int) -> tuple[float, ...]:
    return tuple(
        record.GetVectorAsNumpy(number_types.Float32Flags, _field(record, number)).tolist()
    )


def _listed(values: tuple[float, ...]) -> str:
    text = ", ".join(f"{value:g}" for value in values)
    return text if len(values) == 1 else f"({text})"

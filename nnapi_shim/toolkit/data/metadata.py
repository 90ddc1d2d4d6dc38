"""What a model's publisher may have put in it: how to scale a picture, and the labels."""

import io
import struct
import zipfile
import zlib
from contextlib import suppress
from typing import Any

from flatbuffers import number_types, table

from nnapi_shim.toolkit.data.photos import Scaling

# Numbers of fields, in the schemas of the model and of TFLite Support's metadata.
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS = 3, 2, 4
_UNIT_KIND, _UNIT_OPTIONS, _NORMALIZATION = 0, 1, 1
_MEAN, _DEVIATION = 0, 1
_MOST_LABEL_BYTES = 1 << 24


def stated_scaling(content: bytes, position: int) -> Scaling | None:
    """LiteRT does not check the metadata, so what cannot be read of them counts as absent."""
    with suppress(LookupError, TypeError, ValueError, struct.error):
        subgraph = _tables(_root(content), _SUBGRAPHS)[0]
        for unit in _tables(_tables(subgraph, _INPUTS)[position], _PROCESS_UNITS):
            if unit.Bytes[unit.Pos + _field(unit, _UNIT_KIND)] == _NORMALIZATION:
                options = table.Table(
                    unit.Bytes, unit.Indirect(unit.Pos + _field(unit, _UNIT_OPTIONS))
                )
                mean, deviation = _floats(options, _MEAN), _floats(options, _DEVIATION)
                formula = f"(pixel - {_listed(mean)}) / {_listed(deviation)}"
                stated = Scaling(mean, deviation, f"scaled as its metadata say, {formula}")
                return stated if all(deviation) else None
    return None


def packed_labels(content: bytes) -> bytes | None:
    """A model with metadata is also a zip archive. This is its text file, if it has just one."""
    damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
    with suppress(*damage), zipfile.ZipFile(io.BytesIO(content)) as archive:
        [entry] = [entry for entry in archive.infolist() if entry.filename.endswith(".txt")]
        return archive.read(entry) if entry.file_size <= _MOST_LABEL_BYTES else None
    return None


def _root(content: bytes) -> Any:
    from ai_edge_litert.schema_py_generated import Model

    model = Model.GetRootAs(content)
    entries = map(model.Metadata, range(model.MetadataLength()))
    buffers = {entry.Name(): entry.Buffer() for entry in entries}
    data = bytes(model.Buffers(buffers[b"TFLITE_METADATA"]).DataAsNumpy())
    return table.Table(data, *struct.unpack_from("<I", data))


def _field(record: Any, number: int) -> int:
    offset: int = record.Offset(4 + 2 * number)
    if not offset:
        raise LookupError
    return offset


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

"""What a model's publisher may have put in it: how to scale a picture, and the labels."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from nnapi_shim.toolkit.data.photos import Scaling
from nnapi_shim.toolkit.data.tables import DAMAGE, Table

ENTRY = b"TFLITE_METADATA"
# Numbers of fields in the schema of TFLite Support's metadata, by table.
SUBGRAPHS = 3
INPUTS, OUTPUTS = 2, 3
PROCESS_UNITS, FILES = 4, 6
UNIT_KIND, UNIT_OPTIONS = 0, 1
MEAN, DEVIATION = 0, 1
FILE_NAME, FILE_KIND, FILE_LOCALE = 0, 2, 3

NORMALIZATION = 1  # A kind of unit.
AXIS_LABELS, VALUE_LABELS = 2, 3  # Kinds of file.

_MAX_LABEL_BYTES = 1 << 24
# LiteRT checks neither the metadata nor the archive, so what cannot be read counts as absent.
ARCHIVE_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, *DAMAGE)

Content = bytes | memoryview


class PackedLabels(NamedTuple):
    output: int
    name_values: bool  # The output holds classes' numbers. Else an axis has a score for each.
    content: bytes


def stated_scaling(content: Content, subgraph: int, position: int) -> Scaling | None:
    with suppress(*DAMAGE):
        for unit in _subgraph(content, subgraph).children(INPUTS)[position].children(PROCESS_UNITS):
            if unit.scalar(UNIT_KIND) == NORMALIZATION and (options := unit.child(UNIT_OPTIONS)):
                mean, deviation = (options.values(n, "Float32") for n in (MEAN, DEVIATION))
                formula = f"(pixel - {_listed(mean)}) / {_listed(deviation)}"
                stated = Scaling(mean, deviation, f"scaled as its metadata say, {formula}")
                return stated if mean and deviation and all(deviation) else None
    return None


def packed_labels(content: Content, subgraph: int) -> Iterator[PackedLabels]:
    """For each output that has any. A model with metadata is also a zip archive of its files."""
    with suppress(*ARCHIVE_DAMAGE):
        outputs = _subgraph(content, subgraph).children(OUTPUTS)
        archive = zipfile.ZipFile(io.BytesIO(content))
        for position, output in enumerate(outputs):
            with suppress(*DAMAGE):
                files = output.children(FILES)
                labels = [f for f in files if f.scalar(FILE_KIND) in (AXIS_LABELS, VALUE_LABELS)]
                file = max(labels, key=_locale_match)  # Of equals the first, which is the default.
                entry = archive.getinfo(file.text(FILE_NAME))
                if entry.file_size <= _MAX_LABEL_BYTES:
                    name_values = file.scalar(FILE_KIND) == VALUE_LABELS
                    yield PackedLabels(position, name_values, archive.read(entry))


def stored_metadata(content: Content, name: bytes) -> bytes | None:
    """Of a .tflite or circle file."""
    from ai_edge_litert.schema_py_generated import Model

    model = Model.GetRootAs(content)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == name:
            buffer = model.Buffers(entry.Buffer())
            if (offset := buffer.Offset()) > 1:
                return bytes(content[offset : offset + buffer.Size()])
            return bytes(buffer.DataAsNumpy())
    return None


def _subgraph(content: Content, index: int) -> Table:
    return Table.root(stored_metadata(content, ENTRY) or b"").children(SUBGRAPHS)[index]


def _locale_match(file: Table) -> tuple[bool, bool]:
    """Whether it is in the user's language, and also of the user's region."""
    wanted = os.getenv("LC_ALL") or os.getenv("LC_MESSAGES") or os.getenv("LANG") or "C"
    own, users = (re.split("[-_.@]", x.lower())[:2] for x in (file.text(FILE_LOCALE), wanted))
    return own[0] == users[0], own == users


def _listed(values: tuple[float, ...]) -> str:
    text = ", ".join(f"{value:g}" for value in values)
    return text if len(values) == 1 else f"({text})"

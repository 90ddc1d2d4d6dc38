"""Bringing TFLite's model metadata up to date. All else in them stays as it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import numpy as np

from nnapi_shim._printable import printable
from nnapi_shim.tflite.file.reader import reading
from nnapi_shim.toolkit.data import metadata as m
from nnapi_shim.toolkit.data.photos import Scaling
from nnapi_shim.toolkit.data.tables import Fields, Scalar, Table, write_flatbuffer
from nnapi_shim.toolkit.editing import text
from nnapi_shim.train.export.document import Document

_IDENTIFIER = b"M001"
# More numbers of fields: of the model, of a subgraph, and of a tensor.
_MODEL_FILES, _PARSER_VERSION = 6, 7
_SUBGRAPH_FILES = 4
_NAME, _DESCRIPTION, _CONTENT = 0, 1, 3
_CALIBRATION_UNIT, _CALIBRATION_FILE = 2, 4
_BY_CLASS = (m.AXIS_LABELS, m.VALUE_LABELS, _CALIBRATION_FILE)
_FEATURES = {0: Scalar("Int8", 1), 1: {}}  # The content of a tensor that is no picture.


def set_labels(document: Document, output: int, labels: Sequence[str]) -> None:
    """What described the output's old classes goes: labels in every language, and calibration."""
    if not labels and document.metadata(m.ENTRY) is None:
        return
    before = files_named(document)
    with _changing(document, m.OUTPUTS, output) as (old, tensor):
        files = old.children(m.FILES) if old else []
        kept = [file for file in files if file.scalar(m.FILE_KIND) not in _BY_CLASS]
        if len(kept) < len(files):
            tensor.pop(_DESCRIPTION, None)
        tensor[m.FILES], tensor[m.PROCESS_UNITS] = kept, _units_but(old, _CALIBRATION_UNIT)
        if labels:
            names = (f"labels{number if number > 1 else ''}.txt" for number in count(1))
            replaced = {file.text(m.FILE_NAME) for file in files if file not in kept}
            taken = {*document.files} - {name for name in replaced if before.count(name) == 1}
            name = next(name for name in names if name not in taken)
            document.files[name] = "".join(f"{printable(each)}\n" for each in labels).encode()
            new = {m.FILE_NAME: name, m.FILE_KIND: Scalar("Int8", m.AXIS_LABELS)}
            tensor[m.FILES] = [new, *kept]
            tensor.setdefault(_DESCRIPTION, f"A score for each of {len(labels)} classes.")
            tensor.setdefault(_CONTENT, _FEATURES)
    for name in {*before}.difference(files_named(document)):
        document.files.pop(name, None)


def set_scaling(document: Document, position: int, scaling: Scaling) -> None:
    with _changing(document, m.INPUTS, position) as (old, tensor):
        options = {
            m.MEAN: np.array(scaling.mean, np.float32),
            m.DEVIATION: np.array(scaling.deviation, np.float32),
        }
        unit = {m.UNIT_KIND: Scalar("Int8", m.NORMALIZATION), m.UNIT_OPTIONS: options}
        tensor[m.PROCESS_UNITS] = [unit, *_units_but(old, m.NORMALIZATION)]


@contextmanager
def _changing(
    document: Document, side: int, position: int
) -> Iterator[tuple[Table | None, Fields]]:
    """One input's or output's metadata: as they were, and as they will be written."""
    stored = document.metadata(m.ENTRY)
    with reading("its metadata's table"):
        root = Table.root(stored) if stored else None
        model = Fields.of(root) if root else Fields({_PARSER_VERSION: "1.0.0"})
        olds = root.children(m.SUBGRAPHS) if root else []
        graphs = model[m.SUBGRAPHS] = list(map(Fields.of, olds))
        graphs += [Fields() for _ in range(len(olds), document.subgraph + 1)]
        # TFLite's tools want an entry for each input and output.
        for number, graph in enumerate(document.model.subgraphs[: len(graphs)]):
            for field, ends in ((m.INPUTS, graph.inputs), (m.OUTPUTS, graph.outputs)):
                given = olds[number].children(field) if number < len(olds) else []
                added = [Fields({_NAME: text(graph.tensors[i].name)}) for i in ends[len(given) :]]
                graphs[number][field] = [*given, *added]
        entries = graphs[document.subgraph][side]
        old = entries[position] if isinstance(entries[position], Table) else None
        if old:
            entries[position] = Fields.of(old)
        yield old, entries[position]
    document.set_metadata(m.ENTRY, write_flatbuffer(model, _IDENTIFIER, stored or b""))


def _units_but(tensor: Table | None, kind: int) -> list[Table]:
    units = tensor.children(m.PROCESS_UNITS) if tensor else []
    return [unit for unit in units if unit.scalar(m.UNIT_KIND) != kind]


def files_named(document: Document) -> list[str]:
    """Once for each mention, by the model, a subgraph or a tensor."""
    if not (stored := document.metadata(m.ENTRY)):
        return []
    with reading("its metadata's table"):
        root = Table.root(stored)
        files = root.children(_MODEL_FILES)
        for graph in root.children(m.SUBGRAPHS):
            files += graph.children(_SUBGRAPH_FILES)
            for tensor in (*graph.children(m.INPUTS), *graph.children(m.OUTPUTS)):
                files += tensor.children(m.FILES)
        return [file.text(m.FILE_NAME) for file in files]

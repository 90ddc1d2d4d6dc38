import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.toolkit.data.metadata import ENTRY, packed_labels, stated_scaling, stored_metadata
from nnapi_shim.toolkit.data.photos import parse_scaling
from nnapi_shim.toolkit.data.tables import Fields, Scalar, Table, write_flatbuffer
from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.train.export import trained, with_classifier
from tests.support.classifiers import classifier, packed_files, real_outputs

NAMES = ["0 to 9", "chèvre", "猫\n"]
LINES = "0 to 9\nchèvre\n猫\\n\n".encode()


def file(name, kind, locale=""):
    return {0: name, 2: Scalar("Int8", kind), 3: locale}


def unit(kind, options):
    return {0: Scalar("Int8", kind), 1: options}


def published(shares_labels=False):
    """With labels in two languages, a calibration, a threshold, a manual and a later field."""
    picture = {4: [unit(1, {0: np.float32([9]), 1: np.float32([3])})]}
    files = [
        file("labels.txt", 2, "en"),
        file("fr.txt", 2, "fr"),
        file("c.csv", 4),
        file("m.md", 1),
    ]
    units = [unit(2, {}), unit(3, {0: Scalar("Float32", 0.25)})]
    scores = {0: "scores", 1: "Of 5 classes.", 4: units, 6: files, 11: "later"}
    root = {0: "Mine", 3: [{2: [picture], 3: [scores]}], 5: "MIT", 6: files[:shares_labels]}
    model = unpack(classifier("float"))
    model.metadata = [schema.MetadataT(name=ENTRY, buffer=len(model.buffers))]
    stored = write_flatbuffer(Fields(root), b"M001")
    model.buffers.append(schema.BufferT(data=np.frombuffer(stored, np.uint8)))
    with zipfile.ZipFile(stream := io.BytesIO(pack(model)), "a", zipfile.ZIP_DEFLATED) as archive:
        for name in ("labels.txt", "fr.txt", "c.csv", "m.md", "stray"):
            archive.writestr(name, name)
    return stream.getvalue()


def relabelled(content, **keywords):
    return trained(with_classifier(content, 0, 3)[0], 0, {}, {}, NAMES, **keywords)


def test_only_what_described_the_old_classes_goes():
    content = relabelled(published())
    assert packed_files(content) == {"m.md": b"m.md", "stray": b"stray", "labels.txt": LINES}
    assert list(packed_labels(content, 0)) == [(0, False, LINES)]
    assert stated_scaling(content, 0, 0)[:2] == ((9,), (3,))
    root = Table.root(stored_metadata(content, ENTRY))
    [scores] = root.children(3)[0].children(3)
    assert [root.text(0), root.text(5), scores.text(0), scores.text(11)] == [
        "Mine",
        "MIT",
        "scores",
        "later",
    ]
    assert "3 classes" in scores.text(1)
    assert [each.child(1).scalar(0, "Float32") for each in scores.children(4)] == [0.25]
    assert [each.text(0) for each in scores.children(6)] == ["labels.txt", "m.md"]
    assert real_outputs(content, np.zeros((1, 2, 2, 3))).shape == (1, 3)


def test_a_file_that_something_else_names_stays():
    files = packed_files(relabelled(published(shares_labels=True)))
    assert (files["labels.txt"], files["labels2.txt"]) == (b"labels.txt", LINES)


def test_training_without_labels_keeps_the_old_ones():
    assert packed_files(trained(published(), 0, {}, {})) == packed_files(published())


@pytest.mark.parametrize("make", [published, lambda: classifier("int8")])
def test_the_scaling_of_the_pictures_is_stated(make):
    content = relabelled(relabelled(make()), scaling=parse_scaling("0..1"))
    assert stated_scaling(content, 0, 0)[:2] == ((0,), (255,))
    assert list(packed_labels(content, 0)) == [(0, False, LINES)]

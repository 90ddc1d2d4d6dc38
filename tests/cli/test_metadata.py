"""`run` follows what a publisher has put in the model."""

import io
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support.packages import identity

README, AXIS, VALUES, VOCABULARY = 1, 2, 3, 5
MEAN, DEVIATION, PIXEL = np.float32([100, 110, 120]), np.float32([50]), (200, 60, 130)


def written(builder, value):
    """A dict is a table, by its fields' numbers, and an int in it is a byte."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [written(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    offsets = {n: written(builder, v) for n, v in value.items() if not isinstance(v, int)}
    builder.StartObject(max(value, default=0) + 1)
    for number, field in value.items():
        if number in offsets:
            builder.PrependUOffsetTRelativeSlot(number, offsets[number], 0)
        else:
            builder.PrependUint8Slot(number, field, 0)
    return builder.EndObject()


def published(content, *outputs):
    """Each output has a list of files: a kind, a locale and the text, which is also the name."""
    picture = {4: [{0: 1, 1: {0: MEAN, 1: DEVIATION}}]}
    listed = [
        {6: [{0: text, 2: kind, 3: locale} for kind, locale, text in files]} if files else {}
        for files in outputs
    ]
    builder = flatbuffers.Builder()
    builder.Finish(written(builder, {3: [{2: [picture], 3: listed}]}), b"M001")
    model = unpack(content)
    model.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=len(model.buffers))]
    model.buffers.append(schema.BufferT(data=np.frombuffer(builder.Output(), np.uint8)))
    with zipfile.ZipFile(stream := io.BytesIO(pack(model)), "a") as archive:
        for files in outputs:
            for _, _, text in files:
                archive.writestr(text, text.replace(" ", "\n"))
    return stream.getvalue()


def colours():
    """Gives the mean colour negated, the mean colour, its largest channel, and the planes."""
    graph = GraphWriter()
    x = graph.input(TensorSpec((1, 2, 2, 3)))
    mean = graph.add("MEAN", [x, constant([1, 2])], TensorSpec((1, 3)))
    negated = graph.add("NEG", [mean], TensorSpec((1, 3)))
    best = graph.add("ARG_MAX", [mean, constant(1)], TensorSpec((1,), "int32"), output_type="int32")
    planes = graph.add("TRANSPOSE", [x, constant([0, 3, 1, 2])], TensorSpec((1, 3, 2, 2)))
    return write_model(graph.returning(negated, mean, best, planes))


@pytest.fixture
def run(report, save, tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    Image.new("RGB", (2, 2), PIXEL).save(picture := tmp_path / "p.png")
    return lambda content, *words: report("run", save("m.tflite", content), "-i", picture, *words)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [2, -1, 0.2]),
        ({"dtype": "int8", "scale": 0.02, "zero_point": -14}, [86, -64, -4]),
        ({"dtype": "uint8", "scale": 0.01, "zero_point": 90}, [255, 0, 110]),
        ({"dtype": "uint8"}, PIXEL),
    ],
)
def test_a_picture_is_normalised_and_then_quantised(run, tmp_path, fields, expected):
    run(published(identity((1, 2, 2, 3), **fields), []), "-o", tmp_path / "y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy")[0, 0, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("saved", "fields", "expected"),
    [
        ("uint8", {}, [2, -1, 0.2]),
        ("uint8", {"dtype": "int8", "scale": 0.02, "zero_point": -14}, [86, -64, -4]),
        ("uint8", {"dtype": "uint8", "scale": 0.01, "zero_point": 90}, PIXEL),
        ("float32", {}, PIXEL),
    ],
)
def test_an_array_of_bytes_is_a_picture_unless_the_input_stores_bytes(
    report, save, tmp_path, saved, fields, expected
):
    np.save(pixels := tmp_path / "x.npy", np.full((2, 2, 3), PIXEL, saved))
    model = save("m.tflite", published(identity((1, 2, 2, 3), **fields), []))
    report("run", model, "-i", pixels, "-o", tmp_path / "y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy")[0, 0, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("outputs", "best"),
    [
        ([[], [(README, "", "a read me.txt"), (AXIS, "", "red green blue")]], ["red"]),
        ([[(AXIS, "", "red green blue")]], ["green"]),
        ([[(AXIS, "", "too few")], [(AXIS, "", "red green blue")]], ["red"]),
        ([[], [], [(VALUES, "", "red green blue")]], ["red"]),
        ([[], [], [], [(AXIS, "", "red green blue")]], ["red"]),
        ([[(README, "", "a read me.txt")], [(VOCABULARY, "", "some more words.txt")]], []),
        ([[], [], [], [], [(AXIS, "", "of no output")]], []),
    ],
)
def test_labels_are_those_of_their_own_output(run, outputs, best):
    classes = run(published(colours(), *outputs), "--top", 1)["classes"]
    assert [found["label"] for found in classes] == best


@pytest.mark.parametrize(
    ("locale", "best"),
    [("C", "red"), ("de_DE.UTF-8", "red"), ("fr_BE.UTF-8", "rouge"), ("fr_CA.UTF-8", "rouge!")],
)
def test_labels_are_in_the_users_language_or_else_the_first(run, monkeypatch, locale, best):
    monkeypatch.setenv("LC_ALL", locale)
    files = {"en": "red green blue", "fr": "rouge vert bleu", "fr-CA": "rouge! vert! bleu!"}
    model = published(colours(), [], [(AXIS, *each) for each in files.items()])
    assert run(model)["classes"][0]["label"] == best

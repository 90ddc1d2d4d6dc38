import io
import resource

import h5py
import numpy as np
import pytest
from PIL import Image

from nnapi_shim.toolkit.data.arrays import as_hdf5
from tests.support.commands import assert_refused
from tests.support.packages import difference_and_product, elementwise, identity, renamed
from tests.support.shared import shared

A, B = np.float32([[5, 6, 7, 8]]), np.float32([[1, 2, 3, 5]])
PIXELS = np.arange(0, 216, 12, np.uint8).reshape(2, 3, 3)


def npy(value):
    np.save(stream := io.BytesIO(), value)
    return stream.getvalue()


def npz(*values, **named):
    np.savez(stream := io.BytesIO(), *values, **named)
    return stream.getvalue()


def neighbours(path):
    return sorted(file.name for file in path.parent.iterdir())


def png(image, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(stream := io.BytesIO(), "PNG", **options)
    return stream.getvalue()


@pytest.fixture
def model(save):
    return save("two.tflite", difference_and_product())


@pytest.fixture
def seen(command, save, tmp_path):
    """What a model with such an input is given, and what the command says."""

    def run(content, shape, *words, **fields):
        model, result = save("same.tflite", identity(shape, **fields)), tmp_path / "seen.npy"
        status, out, err = command("run", model, "-i", save("in", content), "-o", result, *words)
        assert (status, err) == (0, "")
        return np.load(result), out

    return run


@pytest.mark.parametrize(
    "files",
    [
        [npy(A), npy(B)],
        [npy(A[0].astype(">f8")), npy(B.astype(int))],
        [npz(A, B)],
        [npz(b=B, a=A)],
        [npz(input1=B, input0=A)],
        [npz(a=A), npy(B)],
        [as_hdf5(["b", "a"], [A, B])],
    ],
    ids=["npy", "converted", "npz", "names", "signature", "mixed", "hdf5"],
)
def test_arrays(report, save, model, files):
    paths = [save(str(number), content) for number, content in enumerate(files)]
    document = report("run", "--input", *paths, model)
    assert [output["values"] for output in document["outputs"]] == [[4, 4, 4, 3], [5, 12, 21, 40]]
    assert (document["nodes"], document["nodes_left"], document["devices"]) == (2, 0, ["shim-cpu"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "it is empty"),
        (b"1,2,3,4", "not .npy, .npz, HDF5 or a picture"),
        (npy(A)[:-3], "cannot be read"),
        (npy(np.array([None])), "cannot be read"),
        (as_hdf5("ab", [A, B])[:900], "cannot be read as HDF5"),
        (npy(A), "has 2 inputs"),
        (npz(A, B, A, B), "but got 4"),
        (npz(b=B), "a is the next input"),
        (npz(x=A, y=B), "holds x, y, but the inputs are a, b"),
        (npy(A.T), "float32 [4, 1] does not fit the input a (float32 [1, 4])"),
        (npy(A.astype(float) * 1e300), "values that float32 cannot hold"),
        (png(PIXELS), "is not one picture"),
        (png(PIXELS)[:45], "the picture cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_input(command, save, model, content, words):
    result = command("run", model, "--input", path := save("in", content))
    assert_refused(result, path)
    assert words in result[2]


@pytest.mark.parametrize(
    ("value", "words"), [(A, "round(x / 0.5) + 3"), ([[1, 2, 3, 200]], "hold")]
)
def test_a_quantised_input_takes_its_stored_values(command, save, value, words):
    model = save("q.tflite", identity((1, 4), "int8", scale=0.5, zero_point=3))
    assert_refused(command("run", model, "--input", save("x.npy", npy(value))), words)


def test_open_sizes_are_those_of_the_input(seen):
    assert seen(npy(A), (1, 1), signature=(1, -1))[0].tolist() == A.tolist()
    value, _ = seen(png(PIXELS), (1, 1, 1, 3), dtype="uint8", signature=(-1, -1, -1, 3))
    assert value.tolist() == [PIXELS.tolist()]


def test_random_inputs_follow_the_seed(report, model):
    first, again, other = (report("run", model, "--seed", seed)["outputs"] for seed in (1, 1, 2))
    assert first == again != other


def test_the_range_of_random_integers(report, save):
    model = save("m.tflite", identity((999,), "int32"))
    [output] = report("run", model, "--integers", "-5..7")["outputs"]
    assert (output["min"], output["max"]) == (-5, 7)


@pytest.mark.parametrize(
    "words", ["run", "compare", "golden -o g", "schedule -o s", "bench", "profile", "demo"]
)
def test_every_command_that_makes_inputs_up_takes_a_range(command, save, monkeypatch, words):
    model = save("m.tflite", identity((4,), "int8"))
    monkeypatch.chdir(model.parent)
    result = command(*words.split(), model, "--integers", "0..200", "--json")
    assert_refused(result, "cannot hold 0..200")


@pytest.mark.parametrize(
    ("span", "words"), [("9..1", "not LOW..HIGH"), ("7", "not LOW..HIGH"), ("c=0..1", "are a, b")]
)
def test_a_wrong_range(command, model, span, words):
    assert_refused(command("run", model, "--integers", span), words)


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return png(np.rot90(PIXELS), exif=exif)


GREY = PIXELS[..., :1].repeat(3, 2)


@pytest.mark.parametrize(
    ("content", "pixels", "words"),
    [
        (png(PIXELS), PIXELS, "scaled to 0..255"),
        (png(PIXELS[..., 0]), GREY, "scaled to 0..255"),
        (png(np.dstack([PIXELS, PIXELS[..., 0]])), PIXELS, "alpha dropped"),
        (png(PIXELS[..., :2]), GREY, "alpha dropped"),
        (png(Image.fromarray(PIXELS).quantize(), transparency=b"\x80\0"), PIXELS, "alpha dropped"),
        (png(PIXELS[..., 0].astype(np.uint16) * 257), GREY, "reduced from 16 bits"),
        (turned(), PIXELS, "turned upright"),
        (png(np.full((9, 7, 3), 40, np.uint8)), PIXELS * 0 + 40, "resized from 7x9 to 3x2"),
    ],
    ids=["plain", "grey", "alpha", "grey and alpha", "palette", "16 bits", "turned", "larger"],
)
@pytest.mark.filterwarnings("error")
def test_pictures(seen, content, pixels, words):
    value, out = seen(content, (1, 2, 3, 3), dtype="uint8", scale=1)
    assert value.tolist() == [pixels.tolist()]
    assert words in out


@pytest.mark.parametrize(
    ("words", "fields", "expected"),
    [
        ((), {}, PIXELS / 127.5 - 1),
        (("--scale", "-2..0.5"), {}, PIXELS / 102 - 2),
        (
            ("--scale", "imagenet"),
            {},
            (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        ),
        ((), {"dtype": "int8", "scale": 0.1}, PIXELS - 128.0),
        (("--scale", "0..255"), {"dtype": "int8", "scale": 0.5}, np.minimum(PIXELS * 2.0, 127)),
    ],
)
def test_scaling(seen, words, fields, expected):
    value, _ = seen(png(PIXELS), (1, 2, 3, 3), *words, **fields)
    np.testing.assert_allclose(value[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("scale", "words"), [("3", "neither"), ("1..1", "neither"), ("0..1", "for pictures")]
)
def test_a_wrong_scale(command, save, model, scale, words):
    assert_refused(command("run", model, "-i", save("x.npz", npz(A, B)), "--scale", scale), words)


def test_other_layouts(seen):
    wide = PIXELS.repeat(2, 1)
    assert seen(png(wide), (1, 3, 2, 6), dtype="uint8")[0][0, 1].tolist() == wide[..., 1].tolist()
    assert seen(png(GREY), (1, 2, 3), dtype="uint8")[0].tolist() == [GREY[..., 0].tolist()]


@pytest.fixture
def classify(command, save):
    model, scores = save("m.tflite", identity((1, 3))), save("x.npy", npy([[0.25, 0.75, 0.5]]))
    return lambda labels, *words: command(
        "run", model, "-i", scores, "--labels", save("labels.txt", labels), *words
    )


@pytest.mark.parametrize(
    "labels",
    [
        "éland\n[red]cat\n3 dogs".encode(),
        "éland\r\n[red]cat \r\n3 dogs\r\n\r\n\r\n".encode("utf-8-sig"),
        "éland\n[red]cat\n3 dogs\n".encode("utf-16"),
        "background\néland\n[red]cat\n3 dogs\n".encode(),
        "0  éland\n1  [red]cat\n2  3 dogs\n".encode(),
        "2: 3 dogs\n0: éland\n\n1: [red]cat\n".encode(),
        "1;[red]cat\r\n2;3 dogs\r\n0;éland".encode(),
        '"1","[red]cat",\n,,\n2.0,3 dogs,\n0,"éland",'.encode(),
        "index,name\n2,3 dogs\n0,éland\n1,[red]cat\n".encode(),
        "3. 3 dogs\n0. background\n1. éland\n2. [red]cat\n".encode(),
    ],
)
def test_labels(classify, labels):
    lines = [line[13:] for line in classify(labels)[1].splitlines()[-3:]]
    assert lines == ["0.750  [red]cat (1)", "0.500  3 dogs (2)", "0.250  éland (0)"]


@pytest.mark.parametrize(
    ("labels", "best"),
    [
        (b"3 stars\n1 star\n2 stars", "2 stars (1)"),
        (b"unrated\n0 stars\n1 star", "0 stars (1)"),
        (b"2 dog\n1 cat", "1 cat (1)"),
        (b"50 km\n0 km\n10 km", "0 km (1)"),
        (b"2 cats\n2 dogs\n1 cat", "2 dogs (1)"),
    ],
)
def test_labels_that_do_not_count_from_zero(classify, labels, best):
    assert classify(labels, "--top", 1)[1].endswith(f"0.750  {best}\n")


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (b"a\nb", "2 labels, but the model scores 3"),
        (b"\n", "no labels"),
        (b"2,a\n0,b\nn/a,c", "line 3 is not"),
        (b"1 a\n0 b\n1 c", "class 1 more than once"),
        (b"\xe9l\nb\nc", "UTF-8"),
    ],
)
def test_wrong_labels(classify, labels, words):
    assert_refused(classify(labels), words)


def test_a_real_model_brings_its_own_scaling_and_labels(report):
    photo = shared("models/grace_hopper.bmp")
    document = report("run", shared("models/deeplab_v3_257_float32.tflite"), "-i", photo)
    assert "(pixel - 127.5) / 127.5" in document["inputs"][0]["changes"][-1]
    assert document["classes"][0]["label"] == "person"
    document = report("run", shared("models/ssd_mobilenet_v1_300_uint8.tflite"), "-i", photo)
    assert [found["label"] for found in document["classes"][:2]] == ["person", "tie"]


def test_a_model_of_any_name_may_follow_the_inputs(report, save):
    model, x = save("m.lite", identity((1, 2))), save("x.npy", npy([[1, 2]]))
    assert report("run", "-i", x, model)["outputs"][0]["values"] == [1, 2]


def test_saved_outputs(command, save, model, tmp_path):
    for name in ("y.npz", "y.H5"):
        command("run", model, "--input", save("x.npz", npz(A, B)), "--output", tmp_path / name)
    with h5py.File(tmp_path / "y.H5") as file, np.load(tmp_path / "y.npz") as archive:
        assert file["value/1"][()].tolist() == archive["product"].tolist() == (A * B).tolist()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("y.npy", "2 outputs need .npz"),
        ("y.txt", "must end in .npy"),
        ("no/y.npz", "there is no folder"),
        (".", "it is a folder"),
        ("x.npz", "this command reads it"),
    ],
)
def test_an_output_that_cannot_be_written(command, save, model, name, words):
    given = save("x.npz", npz(A, B))
    assert_refused(command("run", model, "-i", given, "-o", given.parent / name), words)
    assert neighbours(given) == ["two.tflite", "x.npz"]


def test_a_failed_write_leaves_the_old_file(command, save):
    model, output = save("m.tflite", identity((1, 1 << 20))), save("y.npy", b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21, limits[1]))
    try:
        result = command("run", model, "-o", output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_refused(result, "File too large")
    assert output.read_bytes() == b"old"
    assert neighbours(output) == ["m.tflite", "y.npy"]


def test_json_has_no_nan(report, save):
    model, given = save("m.tflite", elementwise("SQRT")), save("x.npy", npy([[4, -1, 9, np.inf]]))
    assert report("run", model, "-i", given)["outputs"][0]["values"] == [2, None, 3, None]


@pytest.mark.parametrize("subcommand", ["run", "compare"])
def test_names_stay_text(command, save, subcommand):
    content = renamed(elementwise("ABS"), "[/b]:cat:", "\x1b[2J\n\u202e{x}")
    status, out, _ = command(subcommand, save("\x1b]0;\udcff.tflite", content))
    assert status == 0
    assert all(text in out for text in (r"\x1b]0;\udcff", "[/b]:cat:", r"\x1b[2J\n\u202e{x}"))

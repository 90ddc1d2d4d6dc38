import numpy as np
import pytest
from PIL import Image

from nnapi_shim._frontend import TensorInfo
from nnapi_shim.train.data import DataError, load
from tests.support.classifiers import classifier, colour_folder

MODEL = classifier("float")
PIXELS = TensorInfo("x", (1, 2, 2, 3), np.dtype(np.uint8))


def opened(folder, info=PIXELS, scale=None):
    return load(folder, None, [info], MODEL, scale, threads=2)


@pytest.fixture
def folder(tmp_path):
    return colour_folder(tmp_path / "données", {"猫": 200, "b": 100, "Z [red]": 0}, count=2)


def test_classes_are_in_sorted_order_and_strays_are_passed_over(folder):
    for name in (".git/x.png", "__MACOSX/._b", "b/.DS_Store", "b/._0.png", "b/Thumbs.db", "a.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(b"\0\5\26\7")
    (folder / "b/loop").symlink_to(folder / "b")
    data, indices = opened(folder), np.array([5, 0, 2, 5])
    assert (len(data), data.classes) == (6, ["Z [red]", "b", "猫"])
    assert data.targets(indices).tolist() == [2, 0, 1, 2]
    np.testing.assert_allclose(data.inputs(indices)[0].mean((1, 2, 3)), [200, 0, 100, 200], atol=12)
    assert "2 other files passed over" in data.description


def test_pictures_as_people_save_them(folder):
    grey = np.uint8([[0, 60], [120, 240]])
    upright, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6
    (place := folder / "0" / "nested").mkdir(parents=True)
    upright.save(place / "grey.BMP")
    upright.save(place / "no suffix", "PNG")
    upright.convert("P").save(place / "palette.gif")
    upright.convert("RGBA").save(place / "alpha.png")
    upright.convert("LA").save(place / "grey and alpha.png")
    upright.convert("CMYK").save(place / "cmyk.JPEG", quality=100)
    upright.rotate(90).save(place / "turned.JPG", exif=turned, quality=100)
    Image.fromarray(grey.astype(np.uint16) * 257).save(place / "deep.png")
    data = opened(folder)
    assert data.targets(np.arange(9)).tolist() == [0] * 8 + [1]
    expected = np.broadcast_to(grey[..., None], (8, 2, 2, 3))
    np.testing.assert_allclose(data.inputs(np.arange(8))[0], expected, atol=2)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((8, 3, 4, 5), (3, 4, 5)),
        ((None, None, None, 1), (224, 224, 1)),
        ((None, 4, 5), (4, 5)),
        ((4, 5, 3), (4, 5, 3)),
    ],
)
def test_an_example_has_no_batch_axis(folder, shape, expected):
    data = opened(folder, TensorInfo("x", shape, np.dtype(np.float32)), "0..1")
    [values] = data.inputs(np.array([4, 5]))
    assert (values.shape, data.scaling.deviation) == ((2, *expected), (255,))
    assert values.mean() == pytest.approx(200 / 255, abs=0.05)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b/x.jpg", b"", "x.jpg: it is empty"),
        ("b/x.PNG", b"<html>", "x.PNG: it is a web page"),
        ("b/x.heic", b"\0\0\0 ftypheic", r"x.heic: it is not a picture \(JPEG"),
        ("empty/notes.txt", b"none yet", "empty: this class has no pictures"),
    ],
)
def test_refusals_come_before_any_reading(folder, name, content, message):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        opened(folder)


def test_a_picture_that_is_cut_short(folder):
    (file := folder / "b/1.png").write_bytes(file.read_bytes()[:50])
    with pytest.raises(DataError, match=r"1\.png: the picture cannot be read"):
        opened(folder).inputs(np.arange(6))


def test_the_wrong_folder(tmp_path):
    for split in ("test", "train"):
        colour_folder(tmp_path / split, {"a": 0, "b": 9}, count=1)
    with pytest.raises(DataError, match="test and train are not classes"):
        opened(tmp_path)
    with pytest.raises(DataError, match="two or more classes; it has none"):
        opened(tmp_path / "train/a")

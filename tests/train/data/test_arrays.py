import tracemalloc

import h5py
import numpy as np
import pytest

from nnapi_shim._frontend import TensorInfo
from nnapi_shim.toolkit.data.arrays import as_hdf5
from nnapi_shim.train.data import DataError, load
from nnapi_shim.train.export import trained
from tests.support.training import mlp

X, Y = np.arange(30.0).reshape(5, 2, 3), np.array([2, 0, 1, 1, 0])
INDICES = np.array([4, 0, 4, 2])


def opened(path, targets=None, names=("a",)):
    return load(path, targets, [TensorInfo(n, (1, 2, 3), np.dtype("f4")) for n in names], b"")


def hdf5(file, **arrays):
    with h5py.File(file, "w") as written:
        written.update(arrays)


def saved(tmp_path, save, name="data"):
    with (path := tmp_path / name).open("w+b") as file:
        save(file)
    return path


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.savez(file, y=Y, x=X),
        lambda file: np.savez(file, X, Y),
        lambda file: np.savez(file, X[..., None], Y),
        lambda file: np.savez(file, answers=Y, a=X.astype(">f4"), version=1),
        lambda file: np.savez(file, X=np.asfortranarray(X), Y=Y, notes=np.array([{}])),
        lambda file: np.savez_compressed(file, x_test=-X, y_test=-Y, x_train=X, y_train=Y),
        lambda file: hdf5(file, images=X, labels=Y),
        lambda file: file.write(as_hdf5(["", ""], [X.astype("f4"), Y])),
    ],
)
def test_the_ways_to_save_them(tmp_path, save):
    data = opened(saved(tmp_path, save))
    [x] = data.inputs(INDICES)
    assert (len(data), data.classes, x.dtype) == (5, None, np.float32)
    np.testing.assert_equal([x, data.targets(INDICES)], [X[INDICES], Y[INDICES]])


def test_two_inputs_and_targets_of_their_own(tmp_path):
    path = saved(tmp_path, lambda file: np.savez(file, b=-X, a=X))
    data = opened(path, saved(tmp_path, lambda file: np.save(file, X + 1), "y"), names="ab")
    np.testing.assert_equal(data.inputs(INDICES), [X[INDICES], -X[INDICES]])
    np.testing.assert_equal(data.targets(INDICES), X[INDICES] + 1)


@pytest.mark.parametrize("save", [np.savez, hdf5])
def test_targets_that_are_text_name_the_classes(tmp_path, save):
    names = np.array(["007", "ant", "été"])[Y].tolist()
    data = opened(saved(tmp_path, lambda file: save(file, x=X, y=names)))
    assert (data.classes, data.targets(INDICES).tolist()) == (["007", "ant", "été"], [0, 2, 0, 1])


def test_spaces_around_a_name_make_no_other_class(tmp_path):
    names = [["ant", "bee", "cat"][y] + " " * (i % 2) for i, y in enumerate(Y)]
    data = opened(saved(tmp_path, lambda file: np.savez(file, x=X, y=names)))
    assert (data.classes, data.targets(INDICES).tolist()) == (["ant", "bee", "cat"], [0, 2, 0, 1])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)], ids=["NHWC", "NCHW"])
def test_pixels_are_scaled_as_asked_or_as_the_model_says(tmp_path, order):
    pixels = np.arange(120, dtype=np.uint8).reshape(5, 2, 4, 3) * 2
    expected = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    pixels, expected = pixels.transpose(order), expected.transpose(order)
    path = saved(tmp_path, lambda file: np.savez(file, x=pixels, y=Y))
    inputs = [TensorInfo("a", (1, *pixels.shape[1:]), np.dtype("f4"))]
    asked = load(path, None, inputs, b"", "imagenet")
    stated = load(path, None, inputs, trained(mlp(), 0, {}, {}, scaling=asked.scaling))
    for data in (asked, stated):
        np.testing.assert_allclose(data.inputs(INDICES)[0], expected[INDICES], atol=1e-6)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, hdf5])
def test_they_stay_in_their_file(tmp_path, save):
    path = saved(tmp_path, lambda file: save(file, x=np.ones((512, 2048), "f4"), y=np.ones(512)))
    tracemalloc.start()
    opened(path).inputs(INDICES)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda file: np.save(file, X), "is one array; the targets must be"),
        (lambda file: np.savez(file, p=X, q=Y), "holds p, q; the targets must be"),
        (lambda file: np.savez(file, p=X, q=X, y=Y), "holds p, q, but the inputs are a"),
        (lambda file: np.savez(file, x=X, y=Y[1:]), "5 inputs and 4 targets"),
        (lambda file: np.savez(file, x=X.astype("u1"), y=Y), "may be pixels .* give --scale"),
        (lambda file: np.savez(file, x=X[:0], y=Y[:0]), "0 inputs"),
        (lambda file: np.savez(file, x=X, y=Y.astype(object)), "Python objects"),
        (lambda file: (np.savez(file, x=X, y=Y), file.truncate(300)), "cannot be read"),
        (lambda file: file.write(b"1,2,3"), "not a folder"),
    ],
)
def test_refusals(tmp_path, save, message):
    with pytest.raises(DataError, match=f"data: .*{message}"):
        opened(saved(tmp_path, save))

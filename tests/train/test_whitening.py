"""A new classifier, with the default settings."""

import numpy as np
import pytest

from nnapi_shim.train import SGD, Trainer
from nnapi_shim.train.whitening import Whitening, _left_out_error
from tests.support import classifiers
from tests.support.training import Layers, blobs, mlp, predictions


def linear(depth, op="FULLY_CONNECTED"):
    m = Layers()
    x = m.input(1, depth)
    x = (
        m.dense(x, depth, 2)
        if op == "FULLY_CONNECTED"
        else m.op(op, x, m.weight(depth, 2), shape=(1, 2))
    )
    return m.content(m.softmax(x))


@pytest.mark.parametrize(
    "optimizer",
    [None, pytest.param(SGD(momentum=0.9), marks=pytest.mark.slow)],
    ids=["Adam", "SGD"],
)
@pytest.mark.parametrize(
    ("depth", "scale", "offset"), [(4, 1e-4, 0), (4, 1e4, 0), (600, 1, 300), (600, 1e-3, 0.1)]
)
def test_whatever_the_scale_of_the_features(depth, scale, offset, optimizer):
    (x, y), (others, labels) = (blobs(48, depth, 4, seed) for seed in (0, 1))
    trainer = Trainer(linear(depth), classes=4, optimizer=optimizer)
    assert trainer.fit(x * scale + offset, y)[-1].loss < 0.1
    found = predictions(trainer.to_bytes(), others * scale + offset)
    assert (found.argmax(1) == labels).mean() > 0.95


def test_a_layer_without_a_bias():
    x, y = blobs(48, 6, 4)
    trainer = Trainer(linear(6, "BATCH_MATMUL"), classes=4)
    trainer.fit(x * 100, y, epochs=30)
    found = predictions(trainer.to_bytes(), x * 100)
    assert trainer.evaluate(x * 100, y) == (pytest.approx(-np.log(found.max(1)).mean(), 1e-4), 1)


def test_a_rare_class():
    """The features say nothing, so the best answer is how often each class comes."""
    x, y = np.random.RandomState(0).normal(size=(6, 400)).repeat(20, 0), np.arange(120) % 20 == 0
    trainer = Trainer(linear(400), classes=2)
    trainer.fit(x, y.astype(int), batch_size=120)
    np.testing.assert_allclose(predictions(trainer.to_bytes(), x[::20])[:, 1], 0.05, atol=0.01)


def test_a_wide_filter_that_classifies_each_pixel():
    m = Layers()
    y = m.conv("CONV_2D", m.input(1, 4, 4, 3), (5, 3, 3, 3), 5, "NONE")
    y.shape = (1, 4, 4, 5)
    x = np.random.RandomState(0).uniform(size=(16, 4, 4, 3)).astype(np.float32)
    trainer, labels = Trainer(m.content(y), classes=3), x.argmax(-1)
    trainer.fit(x, labels, batch_size=4)
    accuracy = (predictions(trainer.to_bytes(), x).argmax(-1) == labels).mean()
    assert trainer.evaluate(x, labels).accuracy == accuracy > 0.95


def test_with_earlier_layers_and_one_example_at_a_time():
    x, y = blobs(24, classes=4)
    trainer = Trainer(mlp(), classes=4, trainable="all")
    before = trainer.weights
    for k in list(range(24)) * 4:
        trainer.step(x[k : k + 1], y[k : k + 1])
    assert [(before[name] != w).any() for name, w in trainer.weights.items()] == [True] * 4
    assert (predictions(trainer.to_bytes(), x).argmax(1) == y).all()


@pytest.mark.slow
@pytest.mark.parametrize("form", ["float", "uint8"])
def test_from_a_folder(form, tmp_path):
    colours = {"blue": (20, 20, 230), "green": (20, 230, 20), "red": (230, 20, 20)}
    folder, content = classifiers.colour_folder(tmp_path, colours), classifiers.classifier(form)
    with pytest.raises(ValueError, match="the data have 3 classes and the model 5"):
        Trainer(content).fit(folder)
    trainer = Trainer(content, classes=3)
    trainer.fit(folder, epochs=20)
    saved = trainer.to_bytes()
    assert Trainer(saved).evaluate(folder).accuracy == 1
    assert [text.split() for text in classifiers.packed_files(saved).values()] == [
        [b"blue", b"green", b"red"]
    ]


@pytest.mark.parametrize("count", [1, 60])
def test_early_features_that_are_noise_change_nothing(count):
    x, y = blobs(count, 6)
    noise = np.random.RandomState(1).normal(size=(count, 30)).astype(np.float32)
    plain = Whitening.of(x, y, centers=True)
    wide = Whitening.of(np.hstack([x, noise]), y, centers=True, early=30)
    np.testing.assert_allclose(wide.gain, np.pad(plain.gain, (0, 30)), 1e-6)
    np.testing.assert_allclose(wide.damping, np.pad(plain.damping, ((0, 0), (0, 30))), atol=1e-5)
    assert Whitening.of(np.hstack([noise, x]), y, centers=True, early=6).gain.all() == (count > 1)


def test_the_error_is_that_of_leaving_each_example_out():
    x, y = blobs(12)
    products, targets, total = (x @ x.T).astype(float), np.eye(3)[y], 0
    kernel = products / products.diagonal().mean() + 1 + np.eye(12) / 2
    for k, rest in enumerate(~np.eye(12, dtype=bool)):
        guess = kernel[k, rest] @ np.linalg.solve(kernel[rest][:, rest], targets[rest])
        total += np.square(guess - targets[k]).sum()
    assert _left_out_error(products, targets) == pytest.approx(total)

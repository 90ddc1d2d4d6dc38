"""However a model spells its ending, the loss is that of the probabilities which it stands for."""

import numpy as np
import pytest

from nnapi_shim.train import SGD, Adam, Trainer
from tests.support.training import Layers, blobs

RANDOM = np.random.RandomState(0)
SHAPE = (2, 4, 3)
X = RANDOM.normal(size=(5, *SHAPE)).astype(np.float32)


def softmax(z, axis=-1):
    return np.exp(z) / np.exp(z).sum(axis, keepdims=True)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def spelled_softmax(m, z, axis=-1):
    z = m.op("EXP", m.op("SUB", z, m.op("REDUCE_MAX", z, [axis], keep_dims=True)))
    return m.op("DIV", z, m.op("SUM", z, [axis], keep_dims=True))


def spelled_sigmoid(m, z):
    return m.op("DIV", [1.0], m.op("ADD", m.op("EXP", m.op("NEG", z)), [1.0]))


def channels_first(m, z):
    return m.op("TRANSPOSE", z, [0, 3, 1, 2])


# How each is written, and the probabilities that it stands for, with the classes last.
DISTRIBUTIONS = {
    "spelled out": (spelled_softmax, softmax),
    "its logarithm": (lambda m, z: m.op("LOG", spelled_softmax(m, z)), softmax),
    "from its logarithm": (lambda m, z: m.op("EXP", m.op("LOG_SOFTMAX", z)), softmax),
    "in percent": (lambda m, z: m.op("MUL", m.softmax(z), [100.0]), softmax),
    "channels first": (lambda m, z: channels_first(m, m.softmax(z)), softmax),
    "channels first, spelled": (lambda m, z: spelled_softmax(m, channels_first(m, z), 1), softmax),
    "logits, channels first": (channels_first, softmax),
    "averaged": (
        lambda m, z: m.op("MEAN", m.softmax(z), [1, 2]),
        lambda z: softmax(z).mean((1, 2)),
    ),
    "flattened": (
        lambda m, z: m.op("RESHAPE", m.softmax(z), [1, -1]),
        lambda z: softmax(z).reshape(len(z), -1, 3),
    ),
}
CHANCES = {
    "spelled out": (spelled_sigmoid, sigmoid),
    "a logit": (lambda m, z: z, sigmoid),
    "pooled": (
        lambda m, z: m.op("REDUCE_MAX", m.op("LOGISTIC", z), [1]),
        lambda z: sigmoid(z).max(1),
    ),
    "one of a softmax": (
        lambda m, z: m.op("GATHER", m.softmax(z), [1], axis=3),
        lambda z: softmax(z)[..., 1:2],
    ),
}


def ending_in(write):
    m = Layers()
    return m.content(write(m, m.op("ADD", m.input(1, *SHAPE), m.weight(3)))), m.weights[0]


def assert_step(content, w, y, name, loss):
    trainer = Trainer(content, optimizer=SGD(1))
    w = w.astype(float)
    assert (trainer.step(X, y), trainer.loss) == (pytest.approx(loss(w), rel=1e-5), name)
    gradient = [(loss(w + h) - loss(w - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(*trainer.weights.values(), w - gradient, atol=2e-5)
    assert trainer.accuracy_of(trainer.to_bytes(), X, y) == pytest.approx(
        trainer.evaluate(X, y).accuracy
    )


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_distribution(name):
    write, probabilities = DISTRIBUTIONS[name]
    content, w = ending_in(write)
    y = RANDOM.randint(3, size=probabilities(X).shape[:-1])

    def loss(w):
        return -np.log((probabilities(X + w) * np.eye(3)[y]).sum(-1)).mean()

    assert_step(content, w, y, "cross_entropy", loss)
    if "channels first" in name:
        assert_step(content, w, np.moveaxis(np.eye(3)[y], -1, 1), "cross_entropy", loss)


@pytest.mark.parametrize("name", CHANCES)
def test_independent_chances(name):
    write, probabilities = CHANCES[name]
    content, w = ending_in(write)
    y = RANDOM.randint(2, size=probabilities(X).shape)

    def loss(w):
        return -np.log(np.where(y, p := probabilities(X + w), 1 - p)).mean()

    assert_step(content, w, y, "binary_cross_entropy", loss)


@pytest.mark.parametrize(("write", "y"), [(spelled_softmax, 1), (spelled_sigmoid, (0, 1, 0))])
def test_a_saturated_one_keeps_its_gradient(write, y):
    content, w = ending_in(write)
    trainer = Trainer(content, optimizer=SGD(1))
    x = np.broadcast_to([60, -60, -60], X.shape)
    assert trainer.step(x, np.broadcast_to(y, X.shape[: 3 + np.ndim(y)])) > 39
    (trained,) = trainer.weights.values()
    assert np.sign(trained - w).tolist()[:2] == [-1, 1]


def test_a_clipped_or_positive_output_is_a_regression():
    for name in ("RELU_0_TO_1", "RELU"):
        trainer = Trainer(content := ending_in(lambda m, z, name=name: m.op(name, z))[0])
        assert (trainer.evaluate(X, sigmoid(X)).accuracy, trainer.loss) == (None, "mse")
    with pytest.raises(ValueError, match="neither logits nor probabilities"):
        Trainer(content, loss="binary_cross_entropy").step(X, X > 0)


@pytest.mark.parametrize(("y", "stray"), [(np.sign(X), "-1"), ((X > 0) * 255, "255")])
def test_targets_that_are_no_probabilities(y, stray):
    with pytest.raises(ValueError, match=f"a target {stray}, but"):
        Trainer(ending_in(spelled_sigmoid)[0]).step(X, y)


def test_a_new_classifier_with_its_channels_first():
    m = Layers()
    z = m.conv("CONV_2D", m.input(1, *SHAPE), (5, 1, 1, 3), 5, "NONE")
    z.shape = (1, 2, 4, 5)
    content = m.content(m.op("TRANSPOSE", z, [0, 3, 1, 2], shape=(1, 5, 2, 4)))
    x, y = blobs(40, 3, 4)
    x, y = x.reshape(X.shape), y.reshape(X.shape[:-1])
    trainer = Trainer(content, classes=4, optimizer=Adam(0.1))
    trainer.fit(x, y, epochs=40)
    assert trainer.accuracy_of(trainer.to_bytes(), x, y) == trainer.evaluate(x, y).accuracy > 0.9

"""Each loss, its accuracy and its gradient, against formulas in float64."""

import numpy as np
import pytest

from nnapi_shim.train import SGD, Trainer
from tests.support.training import Layers

BATCH, CLASSES, BETA = 4, 3, 0.5
RANDOM = np.random.RandomState(0)
X = RANDOM.normal(size=(BATCH, 2, CLASSES)).astype(np.float32)
LABELS = RANDOM.randint(CLASSES, size=(BATCH, 2))
DENSE = RANDOM.uniform(size=X.shape)


def shifted(ending):
    """Two rows of logits: the input plus a weight."""
    m = Layers()
    x = m.op("ADD", m.input(1, 2, CLASSES), m.weight(CLASSES))
    if ending:
        x = m.op(ending, x, **{"beta": BETA} if ending == "SOFTMAX" else {})
    return m.content(m.op("RESHAPE", x, [1, 2, CLASSES])), m.weights[0].astype(float)


def log_softmax(z):
    z = z - z.max(-1, keepdims=True)
    return z - np.log(np.exp(z).sum(-1, keepdims=True))


def losses(loss, ending, z, targets):
    z = z * BETA if ending == "SOFTMAX" else z
    sigmoid, softmax = 1 / (1 + np.exp(-z)), np.exp(log_softmax(z))
    if loss == "mse":
        outputs = {None: z, "SOFTMAX": softmax, "LOG_SOFTMAX": log_softmax(z), "LOGISTIC": sigmoid}
        return ((outputs[ending] - targets) ** 2).mean((1, 2))
    if loss == "cross_entropy":
        return -(targets * log_softmax(z)).sum(2).mean(1)
    p = softmax if "SOFTMAX" in (ending or "") else sigmoid
    return -(targets * np.log(p) + (1 - targets) * np.log(1 - p)).mean((1, 2))


@pytest.mark.parametrize(
    ("y", "reduction"), [(LABELS, "mean"), (DENSE, "sum")], ids=["labels", "dense"]
)
@pytest.mark.parametrize("ending", [None, "SOFTMAX", "LOG_SOFTMAX", "LOGISTIC"])
@pytest.mark.parametrize("loss", ["mse", "cross_entropy", "binary_cross_entropy"])
def test_the_loss_and_its_gradient(loss, ending, y, reduction):
    content, w = shifted(ending)
    targets = np.eye(CLASSES)[y] if y is LABELS else y

    def total(w):
        return getattr(np, reduction)(losses(loss, ending, X + w, targets))

    trainer = Trainer(content, loss=loss, reduction=reduction, optimizer=SGD(1))
    assert trainer.step(X, y) == pytest.approx(total(w), rel=1e-5)
    gradient = [(total(w + h) - total(w - h)) / 2e-6 for h in 1e-6 * np.eye(CLASSES)]
    np.testing.assert_allclose(*trainer.weights.values(), w - gradient, atol=2e-5)


def test_accuracy():
    content, w = shifted(None)
    z = X + w
    for loss, y, is_right in [
        ("cross_entropy", LABELS, z.argmax(-1) == LABELS),
        ("cross_entropy", DENSE, z.argmax(-1) == DENSE.argmax(-1)),
        ("binary_cross_entropy", DENSE, (z > 0) == (DENSE > 0.5)),
    ]:
        assert Trainer(content, loss=loss).evaluate(X, y).accuracy == pytest.approx(is_right.mean())
    assert Trainer(content, loss="mse").evaluate(X, DENSE).accuracy is None


@pytest.mark.parametrize(("ending", "expected"), [("SOFTMAX", 1000), ("LOGISTIC", 2000 / 3)])
def test_a_saturated_output_keeps_its_loss_and_its_gradient(ending, expected):
    content, w = shifted(ending)
    trainer = Trainer(content, optimizer=SGD(1))
    x = np.broadcast_to([1000, -1000, -1000], (1, 2, CLASSES))
    assert trainer.step(x, [[1, 1]]) == pytest.approx(expected, rel=1e-3)
    (trained,) = trainer.weights.values()
    assert np.sign(trained - w).tolist()[:2] == [-1, 1]


@pytest.mark.parametrize(
    ("ending", "y", "loss"),
    [
        ("SOFTMAX", DENSE, "cross_entropy"),
        ("LOGISTIC", LABELS, "binary_cross_entropy"),
        (None, LABELS, "cross_entropy"),
        (None, np.eye(CLASSES)[LABELS], "cross_entropy"),
        (None, DENSE, "mse"),
    ],
)
def test_the_default(ending, y, loss):
    trainer = Trainer(shifted(ending)[0])
    trainer.evaluate(X, y)
    assert trainer.loss == loss

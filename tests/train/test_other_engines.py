"""Training follows the losses of PyTorch and of ONE's runtime."""

import itertools

import numpy as np
import pytest

from nnapi_shim.train import SGD, Adam, Trainer
from tests.support import training
from tests.support.shared import shared

STEPS, BATCH = 20, 5
# PyTorch 2.13's, in float64. `test_the_recorded_losses_are_pytorchs` repeats that.
CNN_LOSSES = """
    1.453703 1.329435 1.421751 1.286739 1.372404 1.210363 1.314235 1.117533 1.247827 1.018609
    1.159103 0.917642 1.038724 0.815629 0.863381 0.707078 0.664746 0.590955 0.469071 0.477705
"""
TRANSFORMER_LOSSES = """
    3.054608 2.591852 2.794749 2.564393 2.097122 1.863536 2.104572 1.960928 1.847472 1.788711
    1.673632 1.492452 1.543435 1.169968 1.627563 1.394608 1.241305 1.054016 1.230178 1.536253
"""


def pictures():
    random = np.random.RandomState(1)
    x = random.normal(size=(2, BATCH, 8, 8, 3)).astype(np.float32)
    batches = zip(x, random.randint(4, size=(2, BATCH)), strict=True)
    return itertools.islice(itertools.cycle(batches), STEPS)


def sentences():
    size = STEPS, BATCH, 1
    starts = np.random.RandomState(1).randint(training.VOCABULARY, size=size)
    tokens = (starts + 3 * np.arange(training.TOKENS + 1)) % training.VOCABULARY
    return zip(tokens[..., :-1], tokens[..., 1:], strict=True)


def recorded(text):
    return np.array(text.split(), float)


def test_a_cnn_follows_pytorch():
    trainer = Trainer(training.cnn()[0], optimizer=SGD(0.02, momentum=0.9, weight_decay=0.01))
    losses = [trainer.step(*batch) for batch in pictures()]
    np.testing.assert_allclose(losses, recorded(CNN_LOSSES), atol=2e-5)


def test_a_transformer_follows_pytorch():
    trainer = Trainer(training.transformer()[0], optimizer=Adam(0.01, weight_decay=0.1))
    losses = [trainer.step(*batch) for batch in sentences()]
    np.testing.assert_allclose(losses, recorded(TRANSFORMER_LOSSES), atol=2e-5)


def pytorch_cnn(torch, weights, x):
    f = torch.nn.functional
    first, middle, last = (w.permute(0, 3, 1, 2) for w in weights[:6:2])
    x = f.max_pool2d(f.conv2d(x.double().permute(0, 3, 1, 2), first, weights[1], 1, 1).relu(), 2)
    x = x + f.relu6(f.conv2d(x, middle.transpose(0, 1), weights[3], padding=1, groups=6))
    x = f.hardswish(f.conv2d(x, last, weights[5], stride=2))
    return f.linear(x.permute(0, 2, 3, 1).flatten(1), *weights[6:])


def pytorch_transformer(torch, weights, tokens):
    f, (table, *others) = torch.nn.functional, weights
    pairs = zip(others[::2], others[1::2], strict=True)
    x = table[tokens]
    normal = f.layer_norm(x, x.shape[-1:], *next(pairs))
    qkv = [f.linear(normal, *next(pairs)).unflatten(2, (training.HEADS, -1)) for _ in range(3)]
    mixed = f.scaled_dot_product_attention(*(each.transpose(1, 2) for each in qkv), is_causal=True)
    x = x + f.linear(mixed.transpose(1, 2).flatten(2), *next(pairs))
    hidden = f.linear(f.layer_norm(x, x.shape[-1:], *next(pairs)), *next(pairs))
    return f.linear(x + f.linear(f.gelu(hidden), *next(pairs)), table)


def pytorch_losses(torch, model, forward, batches, optimizer, **options):
    weights = [torch.tensor(w, dtype=torch.float64, requires_grad=True) for w in model()[1]]
    optimizer = getattr(torch.optim, optimizer)(weights, **options)
    for step, (x, y) in enumerate(batches, 1):
        logits = forward(torch, weights, torch.tensor(x))
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, -2), torch.tensor(y).flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.param_groups[0]["eps"] = 1e-7 / (1 - 0.999**step) ** 0.5  # Where Keras has it.
        optimizer.step()
        yield loss.item()


CNN_RUN = training.cnn, pytorch_cnn, list(pictures()), "SGD"
TRANSFORMER_RUN = training.transformer, pytorch_transformer, list(sentences()), "AdamW"


@pytest.mark.slow
def test_the_recorded_losses_are_pytorchs():
    torch = pytest.importorskip("torch")
    losses = pytorch_losses(torch, *CNN_RUN, lr=0.02, momentum=0.9, weight_decay=0.01)
    np.testing.assert_allclose(list(losses), recorded(CNN_LOSSES), atol=1e-6)
    losses = pytorch_losses(torch, *TRANSFORMER_RUN, lr=0.01, weight_decay=0.1)
    np.testing.assert_allclose(list(losses), recorded(TRANSFORMER_LOSSES), atol=1e-6)


@pytest.mark.parametrize("optimizer", [SGD, Adam])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize(("loss", "key"), [("mse", "mse"), ("cross_entropy", "cce")])
def test_onerts_runs(loss, key, reduction, optimizer):
    run = np.load(shared("circle/onert_training_run.npz"))
    options = {"loss": loss, "reduction": reduction, "optimizer": optimizer(0.01)}
    trainer = Trainer(shared("circle/tico_mlp.circle"), **options)
    losses = list(map(trainer.step, run["x"], run["y"]))
    expected = run[f"loss_{key}_{reduction}_{optimizer.__name__.lower()}"]
    np.testing.assert_allclose(losses, expected, rtol=1e-5)


def test_onerts_weights_and_its_losses_after_a_checkpoint(tmp_path):
    run = np.load(shared("circle/onert_training_run.npz"))
    first, second = (Trainer(shared("circle/tico_mlp.circle"), optimizer=Adam(0.01)) for _ in "ab")
    list(map(first.step, run["x"], run["y"]))
    for found, name in zip(first.weights.values(), ("w0", "b0", "w1", "b1"), strict=True):
        np.testing.assert_allclose(found, run[name], atol=5e-6)
    first.save_checkpoint(tmp_path / "state")
    second.load_checkpoint(tmp_path / "state")
    losses = list(map(second.step, run["x"][:2], run["y"][:2]))
    np.testing.assert_allclose(losses, run["loss_resumed"], rtol=1e-5)

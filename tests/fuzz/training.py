"""Training steps of random graphs, judged by the host's reference kernels; damaged checkpoints."""

import io
import tempfile
from pathlib import Path

import numpy as np

from nnapi_shim.toolkit.interpreters import run
from nnapi_shim.toolkit.writer import TensorSpec, constant, write_model
from nnapi_shim.train import SGD, Trainer, export
from tests.fuzz.damage import damage_bytes, damage_json, damage_number
from tests.fuzz.operations import pick
from tests.support.memory import capped
from tests.support.training import blobs, mlp
from tests.tflite.test_random_graphs import random_graph, reference_host

_CLASSES = 3
_LOSSES = {
    None: lambda p, y: np.square(p - y).mean(),
    "SOFTMAX": lambda p, y: -(y * np.log(p)).sum(1).mean(),
    "LOGISTIC": lambda p, y: -(y * np.log(p) + (1 - y) * np.log(1 - p)).mean(),
}


def _with_last_layer(rng, ending):
    graph = random_graph(rng)
    for op in graph.operators:  # The generator's way to have a node declined.
        if op.options.get("fused_activation_function") == "TANH":
            op.options["fused_activation_function"] = "NONE"
    y = graph.outputs[-1]
    depth = int(np.prod(y.shape))
    y = graph.add("TANH", [y], TensorSpec(y.shape))
    matrix = constant(rng.normal(0, depth**-0.5, (_CLASSES, depth)), "float32")
    y = graph.add("FULLY_CONNECTED", [y, matrix, None], TensorSpec((1, _CLASSES)))
    if ending:
        options = {"beta": 1.0} if ending == "SOFTMAX" else {}
        y = graph.add(ending, [y], TensorSpec(y.shape), **options)
    return graph.returning(y)


def _step(rng):
    """The loss is the host's, and the update is its slope in a random direction."""
    ending, count = pick(rng, list(_LOSSES)), int(rng.integers(1, 6))
    content = write_model(graph := _with_last_layer(rng, ending))
    x = [rng.uniform(-2, 2, (count, *spec.shape)).astype(np.float32) for spec in graph.inputs]
    y = rng.dirichlet([1] * _CLASSES, count) * (1 if ending else 3)

    def loss(model):
        host = reference_host(model)
        outputs = np.concatenate([run(host, each)[0] for each in zip(*x, strict=True)])
        return _LOSSES[ending](outputs.astype(float), y)

    options = {"trainable": pick(rng, ("all", "all", 3, 8)), "optimizer": SGD(1)}
    alone, threaded = (Trainer(content, threads=n, **options) for n in (1, 3))
    before, start = alone.weights, loss(content)
    np.testing.assert_allclose([alone.step(x, y), threaded.step(x, y)], start, 1e-4)
    assert alone.to_bytes() == threaded.to_bytes()

    details = reference_host(content).get_tensor_details()
    indices = {detail["name"]: detail["index"] for detail in details}
    for name, w in before.items():
        direction = rng.normal(size=w.shape)
        terms = (w - alone.weights[name]) * direction

        def slope(h, name=name, w=w, direction=direction):
            moved = export.trained(content, 0, {indices[name]: w + h * direction}, {})
            return (loss(moved) - start) / h

        # A kink may lie within a step, so the slope need only be between those on either side.
        for h in (3e-3, 1e-3, 3e-4, 1e-4):
            low, high = sorted((slope(h), slope(-h)))
            slack = 1e-2 * np.sqrt(np.square(terms).sum()) + 2e-7 * max(start, 1) / h
            if low - slack <= terms.sum() <= high + slack:
                break
        else:
            raise AssertionError(f"{name}: the slope is {terms.sum()}, not {low} to {high}")
    return True


def _damaged(rng, whole):
    if rng.random() < 0.4:
        return pick(rng, (damage_bytes, damage_number))(rng, whole)
    arrays = dict(np.load(io.BytesIO(whole)))
    name = "header" if rng.random() < 0.7 else pick(rng, list(arrays))
    if name == "header":
        arrays[name] = np.frombuffer(damage_json(rng, arrays[name].tobytes()), np.uint8)
    else:
        old = arrays[name]
        arrays[name] = pick(rng, (old[1:], old.astype(float), old * np.nan, old[0], old[:0]))
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def _checkpoint(rng):
    """One that is refused changes nothing. From any other, training goes on."""
    x, y = blobs(12)
    first, second = (Trainer(mlp(), classes=[*"abc"], threads=1) for _ in "ab")
    with tempfile.TemporaryDirectory() as folder:
        first.fit(x, y, epochs=2, validation_split=0.25, checkpoint=(path := Path(folder, "state")))
        whole = path.read_bytes()
        for _ in range(20):
            before = second.to_bytes(), second.history.copy()
            path.write_bytes(_damaged(rng, whole))
            try:
                second.load_checkpoint(path)
            except ValueError as error:
                if not str(error).startswith(str(path)) or "\n" in str(error):
                    raise
                assert (second.to_bytes(), second.history) == before
                continue
            second.fit(x, y, epochs=1)
            for number, epoch in enumerate(second.history, 1):
                assert epoch.number == number
                assert np.isfinite([each or 0 for each in epoch]).all()
    return True


@capped()
def run_case(rng):
    return pick(rng, (_step, _step, _step, _checkpoint))(rng)

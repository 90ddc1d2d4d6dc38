"""What was learnt survives in weights that are stored as integers."""

import numpy as np
import pytest

from nnapi_shim.toolkit.editing import stored_values, unpack
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from nnapi_shim.train import SGD, Trainer
from tests.support import classifiers

STEP = 0.01
WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}
LAYERS = {
    "FULLY_CONNECTED": ((6, 100), (1, 100), {}),
    "CONV_2D": ((6, 3, 3, 8), (1, 5, 5, 8), WINDOW | {"dilation_h_factor": 2}),
    "CONV_2D in groups": ((6, 3, 3, 8), (1, 5, 5, 16), WINDOW),
    "DEPTHWISE_CONV_2D": ((1, 7, 7, 8), (1, 7, 7, 4), WINDOW | {"depth_multiplier": 2}),
}


@pytest.mark.parametrize("name", LAYERS)
def test_updates_of_under_half_a_step(name):
    """Rounding to the nearest would give back the old file."""
    (filter_shape, shape, options), random = LAYERS[name], np.random.RandomState(0)
    graph, steps = GraphWriter(), random.randint(-126, 127, filter_shape)
    w = graph.add("DEQUANTIZE", [constant(steps, "int8", scale=STEP)], TensorSpec(filter_shape))
    bias = constant(np.zeros(8 if "DEPTHWISE" in name else 6, np.float32))
    options = options | {"padding": "VALID"} if options else {}
    y = graph.add(
        name.split()[0], [graph.input(TensorSpec(shape)), w, bias], TensorSpec(), **options
    )
    content = write_model(graph.returning(y))
    x = random.uniform(0.5, 1, (64, *shape[1:])).astype(np.float32)
    taps = steps.size // bias.shape[0]
    y = classifiers.real_outputs(content, x) + 0.3 * STEP * taps * 0.75

    trainer = Trainer(content, optimizer=SGD(3 / taps), loss="mse")
    before, (old, _) = trainer.evaluate(x, y).loss, trainer.weights.values()
    for _ in range(10):
        trainer.step(x, y)
    assert np.abs(next(iter(trainer.weights.values())) - old).max() < STEP / 2
    assert trainer.evaluate(x, y).loss < before / 100
    assert np.square(classifiers.real_outputs(trainer.to_bytes(), x) - y).mean() < before / 100


@pytest.mark.parametrize("form", ["dynamic range", "int8", "uint8"])
def test_weights_that_have_not_moved_keep_their_integers(form):
    def filters(content):
        model = unpack(content)
        (graph,) = model.subgraphs
        tensors = [graph.tensors[graph.operators[k].inputs[1]] for k in (0, 2)]
        return [(stored_values(model, t).tolist(), t.quantization.scale.tolist()) for t in tensors]

    trainer = Trainer(content := classifiers.classifier(form), optimizer=SGD(0))
    trainer.step((64 * np.abs(classifiers.examples(8))).astype(trainer.inputs[0].dtype), [0] * 8)
    assert filters(trainer.to_bytes()) == filters(content)

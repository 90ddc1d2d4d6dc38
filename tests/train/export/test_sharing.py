"""Every signature that read a weight reads the trained one, or else training is refused."""

import numpy as np
import pytest

from nnapi_shim.toolkit.interpreters import Kernels, open_plain
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from nnapi_shim.train import SGD, Trainer
from tests.support.tflite import COMPOSITE

W = np.arange(-8, 8).reshape(4, 4)
X = np.eye(4, dtype=np.float32)


def matrix(graph, dtype="float32"):
    w = constant(W, dtype, **{"scale": 1.0} if dtype == "int8" else {})
    return w if dtype == "float32" else graph.add("DEQUANTIZE", [w], TensorSpec((4, 4)))


def dense(batch, dtype="float32", layers=1):
    graph = GraphWriter()
    x = graph.input(TensorSpec((batch, 4)))
    for _ in range(layers):
        x = graph.add("FULLY_CONNECTED", [x, matrix(graph, dtype), None], TensorSpec((batch, 4)))
    return graph.returning(x)


def look_up():
    graph = GraphWriter()
    rows = graph.input(TensorSpec((4,), "int32"))
    return graph.returning(graph.add("GATHER", [matrix(graph), rows], TensorSpec((4, 4))))


def after_training(*graphs):
    trainer = Trainer(
        write_model(*graphs, signatures={"a": 0, "b": 1}), loss="mse", optimizer=SGD(4)
    )
    trainer.step(X, X)
    interpreter = open_plain(trainer.to_bytes(), Kernels.REFERENCE)
    a, b = map(interpreter.get_signature_runner, "ab")
    product = np.concatenate([a(input0=x[np.newaxis])["output0"] for x in X])
    np.testing.assert_allclose(product, (W.T + X) / 2, atol=0.05)
    return product, lambda x: b(input0=x)["output0"]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_the_same_layer_in_a_buffer_of_its_own(dtype):
    product, other = after_training(dense(1, dtype), dense(4, dtype))
    np.testing.assert_array_equal(other(X), product)


def test_in_another_kind_of_op():
    product, other = after_training(dense(1), look_up())
    np.testing.assert_array_equal(other(np.arange(4, dtype=np.int32)), product.T)


def test_in_a_subgraph_that_the_other_calls():
    graph = GraphWriter()
    x, options = graph.input(TensorSpec((4, 4))), {"decomposition_subgraph_index": 2}
    y = graph.add(
        COMPOSITE,
        [x],
        TensorSpec((4, 4)),
        name="layer",
        composite_attributes=b"\0\0\x24\1",
        **options,
    )
    product, other = after_training(dense(1), graph.returning(y), dense(4))
    np.testing.assert_array_equal(other(X), product)


def quantised():
    graph = GraphWriter()
    x, w = graph.input(TensorSpec((1, 4), "int8", 0.1)), constant(W, "int8", scale=1.0)
    return graph.returning(
        graph.add("FULLY_CONNECTED", [x, w, None], TensorSpec((1, 4), "int8", 1))
    )


@pytest.mark.parametrize(
    ("graphs", "why"),
    [((quantised(), quantised()), "new ranges"), ((dense(1, layers=2), dense(4)), "its equals")],
)
def test_what_another_cannot_follow_is_refused_at_once(graphs, why):
    with pytest.raises(ValueError, match=f"another signature shares tensor.*{why}"):
        Trainer(write_model(*graphs, signatures={"a": 0, "b": 1}))

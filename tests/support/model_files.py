"""A tiny model in each format that a Session reads."""

import numpy as np
import pytest

from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant
from tests.support import circle

TABLE = np.arange(1, 29, dtype=np.float32).reshape(7, 4)


def expected(tokens):
    """What both models compute: each token's row of the table, over its root mean square."""
    rows = TABLE[tokens]
    return rows / np.sqrt(np.mean(rows * rows, -1, keepdims=True))


def circle_model():
    graph = GraphWriter()
    tokens = graph.input(TensorSpec((1, 1), "int64", signature=(1, -1)))
    rows = graph.add("GATHER", [constant(TABLE), tokens], TensorSpec((1, 1, 4)))
    y = circle.add(
        graph, "RMS_NORM", [rows, constant(np.ones(4, np.float32))], TensorSpec((1, 1, 4))
    )
    return circle.write_circle(graph.returning(y))


def onnx_model():
    return from_onnx_text(
        """
        <ir_version: 8, opset_import: ["" : 13]>
        main (int64[batch, length] tokens) => (float[batch, length, 4] normal) {
            rows = Gather(table, tokens)
            squares = Mul(rows, rows)
            mean = ReduceMean<axes = [-1]>(squares)
            root = Sqrt(mean)
            normal = Div(rows, root)
        }""",
        table=TABLE,
    )


def from_onnx_text(text, **constants):
    onnx = pytest.importorskip("onnx")
    model = pytest.importorskip("onnx.parser").parse_model(text)
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model.SerializeToString()


MAKERS = {"circle": circle_model, "onnx": onnx_model}

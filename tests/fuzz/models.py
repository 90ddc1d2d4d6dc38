"""Small models of each format to damage, which between them use all that the readers read.

None has a loop, since a damaged bound could make that run for hours and be right to.
"""

from functools import cache
from importlib.util import find_spec

import numpy as np

from nnapi_shim.toolkit import samples
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support import circle, subgraphs
from tests.support.model_files import circle_model, from_onnx_text, onnx_model
from tests.support.tflite import GraphWriter, constant, weights
from tests.tflite.model.test_constants import sparse

_ONNX_NETWORK = """
    <ir_version: 8, opset_import: ["" : 17]>
    main (float[1, 2, 4, 4] x, bool flag) => (float[1, 3] y) {
        steps = QuantizeLinear(x, scale, zero)
        real = DequantizeLinear(steps, scale, zero)
        sums = Conv<pads = [1, 1, 1, 1], strides = [1, 1]>(real, taps)
        pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(sums)
        turned = Transpose<perm = [0, 2, 3, 1]>(pooled)
        rows = Reshape(turned, shape)
        scores = Gemm<transB = 1>(rows, matrix)
        y = If(flag) <
            then_branch = yes () => (float[1, 3] a) { a = Softmax<axis = 1>(scores) },
            else_branch = no () => (float[1, 3] b) { b = Neg(scores) }>
    }"""


def quantized():
    graph, form = GraphWriter(), {"dtype": "int8", "scale": 0.5, "zero_point": 3}
    x = graph.input(TensorSpec((1, 4, 4, 2), **form))
    taps = weights((2, 1, 1, 2), "int8", scale=[0.1, 0.2])
    window = {"stride_w": 1, "stride_h": 1}
    x = graph.add("CONV_2D", [x, taps, None], TensorSpec((1, 4, 4, 2), **form), **window)
    x = graph.add("RESHAPE", [x, constant([4, 8])], TensorSpec((4, 8), **form))
    x = graph.add("DEQUANTIZE", [x], TensorSpec((4, 8)))
    matrix = graph.add("DENSIFY", [sparse("float32", (1, 4))], TensorSpec((6, 8)))
    x = graph.add("FULLY_CONNECTED", [x, matrix, None], TensorSpec((4, 6)))
    x = graph.add("FULLY_CONNECTED", [x, weights((2, 6), "int4", scale=0.5)], TensorSpec((4, 2)))
    return write_model(graph.returning(x), signatures={"main": 0})


def stateful():
    graph = subgraphs.started([TensorSpec((), "bool"), subgraphs.row()], init=3)
    [x] = subgraphs.branch(graph, graph.inputs[0], graph.inputs[1:], [subgraphs.row()])
    graph.returning(subgraphs.accumulate(graph, subgraphs.handle(graph), x))
    others = subgraphs.unary("NEG"), subgraphs.unary("ABS"), subgraphs.initializer()
    return write_model(graph, *others, signatures={"main": 0, "other": 1})


def _decoder():
    graph, cache = GraphWriter(), (1, 2, 1, 32)
    shapes = (1, 1, 32), (1, 1, 32), (1, 1, 32), (1, 1, 1, 2), cache, cache
    x, *others = (graph.input(TensorSpec(shape)) for shape in shapes)
    blocks = TensorSpec((32, 32), "uint8", value=np.full((32, 18), 0x21, np.uint8))
    operands = [x, *[blocks] * 4, *others, graph.input(TensorSpec((1,), "int64"))]
    x = circle.add(graph, "ATTENTION", operands, TensorSpec((1, 1, 32)))
    one = constant([1.0])
    x = circle.add(graph, "INSTANCE_NORM", [x, one, one], TensorSpec((1, 1, 32)), 0.1)
    return circle.write_circle(graph.returning(x), {blocks: circle.Q4_0})


def _onnx_network():
    ones = {"taps": np.ones((2, 2, 3, 3), np.float32), "matrix": np.ones((3, 8), np.float32)}
    others = {"scale": np.array(0.5, np.float32), "zero": np.array(3, np.uint8)}
    return from_onnx_text(_ONNX_NETWORK, shape=np.int64([1, -1]), **ones, **others)


@cache
def seeds():
    onnx = [onnx_model(), _onnx_network()] if find_spec("onnx") else []
    return [quantized(), stateful(), samples.lstm(2, 2), circle_model(), _decoder(), *onnx]

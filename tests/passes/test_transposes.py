import numpy as np
import pytest

from nnapi_shim._enums import OperandCode
from nnapi_shim.compiler.lowering import lower
from nnapi_shim.compiler.specialize import specialize
from nnapi_shim.primitives.storage import StridedCopy
from tests.support.graphs import GraphBuilder

F32, I32 = OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_INT32


def convolve(g, x, inputs=4):
    weights, bias = g.constant(F32, (4, 1, 1, inputs)), g.constant(F32, (4,))
    return g.op("CONV_2D", x, weights, bias, 1, 1, 1, 0, True)


def copies(g, *outputs):
    """Beside the two at the ends of the network."""
    g.check(*outputs, atol=1e-4)
    graph = g.graph(*outputs)
    return (
        sum(isinstance(n.op, StridedCopy) for n in lower(specialize(graph, graph.inputs)).nodes) - 2
    )


def squeeze_and_excite(g, x):
    gate = g.op("LOGISTIC", g.op("MEAN", x, np.int32([2, 3]), 1))
    return g.op("MUL", x, gate, 0)


def as_signal(g, x):
    signal = g.op("TANH", g.op("RESHAPE", x, np.int32([2, 4, 30])))
    return g.op("RESHAPE", signal, np.int32([2, 4, 1, 30]))


BETWEEN = {
    "nothing": lambda g, x: x,
    "residual": lambda g, x: g.op("ADD", g.op("RELU", x), convolve(g, x), 0),
    "by channel": lambda g, x: g.op("PRELU", x, g.constant(F32, (4, 1, 1))),
    "by column": lambda g, x: g.op("SUB", g.constant(F32, (6,)), x, 0),
    "over channels": lambda g, x: g.op("SUB", x, g.op("MEAN", x, np.int32([1]), 1), 0),
    "squeeze and excite": squeeze_and_excite,
    "joined rows": lambda g, x: g.op("CONCATENATION", x, g.op("TANH", x), 2),
    "padded": lambda g, x: g.op("PAD_V2", x, np.int32([[0, 1], [0, 0], [1, 2], [3, 0]]), 1.5),
    "resized": lambda g, x: g.op("RESIZE_NEAREST_NEIGHBOR", x, 7, 9, True),
    "signal": as_signal,
}


@pytest.mark.parametrize("name", BETWEEN)
def test_nothing_is_copied_between_convolutions(name):
    g = GraphBuilder()
    x = convolve(g, g.input(F32, (2, 4, 5, 6)))
    assert copies(g, convolve(g, BETWEEN[name](g, x))) == 0


def test_channels_that_are_split_and_joined_cost_only_their_slices():
    g = GraphBuilder()
    x = g.op("TANH", convolve(g, g.input(F32, (2, 4, 5, 6))))
    part = g.op("SLICE", x, np.int32([0, 1, 0, 0]), np.int32([-1, 2, -1, -1]))
    assert copies(g, convolve(g, g.op("CONCATENATION", x, convolve(g, part, 2), 1), 8)) == 1


def test_a_group_stays_as_it_is_if_that_copies_less():
    g = GraphBuilder()
    x, a, b = (g.input(F32, (2, 4, 5, 6)) for _ in range(3))
    total = g.op("ADD", convolve(g, x), a, 0)
    assert copies(g, total, g.op("MUL", total, b, 0)) == 0

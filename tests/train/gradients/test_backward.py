"""What is differentiated, what is refused, and the points where finite differences say nothing."""

import numpy as np
import pytest

from nnapi_shim._enums import ReduceFunction, UnaryFunction
from nnapi_shim.graph import Tensor
from nnapi_shim.ops.schema.slots import F32, I32, S8
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import Conv, MatMul, TransposedConv
from nnapi_shim.primitives.gradients import FilterGradient
from nnapi_shim.primitives.image import Pool, Pooling
from nnapi_shim.train.gradients import NoGradientError, backpropagate
from tests.support.filters import NONE, Network
from tests.support.gradients import Tape, run_on_cpu
from tests.support.graphs import GraphBuilder, tensor_type


def gradient_at(function, *values):
    """Of the sum of the function's results."""
    t = Tape()
    x = t.input(np.float32(values))
    y = function(x)
    t.weights = [x.tensor]
    graph = t.backward(y)
    return run_on_cpu(graph, [np.float32(values), np.ones(y.shape, np.float32)])[0].tolist()


def test_only_what_lies_between_a_weight_and_the_loss_is_differentiated():
    t = Tape()
    x, frozen, trained, unused = t.weight(1, 4, 4, 3), *(t.weight(3, 1, 1, 3) for _ in range(3))
    y = x.apply(Conv(), frozen, np.zeros(3)).apply(Conv(), trained, np.zeros(3))
    x.apply(Conv(), unused, np.zeros(3))
    count, seeds = len(t.b.nodes), {y.tensor: Tensor.of(np.ones(y.shape, np.float32))}
    assert list(backpropagate(t.b, seeds, [trained.tensor, unused.tensor])) == [trained.tensor]
    assert [type(node.op) for node in t.b.nodes[count:]] == [FilterGradient]


def quantized(g, x):
    steps = g.op("QUANTIZE", x, out=tensor_type(S8, None, 0.1))
    return g.op("DEQUANTIZE", steps, out=tensor_type(F32))


def recurrent(g, x):
    weights = g.constant(F32, (3, 4)), g.constant(F32, (3, 3)), g.constant(F32, (3,))
    return g.op("RNN", x, *weights, g.constant(F32, (2, 3)), NONE, out=[tensor_type(F32)] * 2)[1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (quantized, r"DEQUANTIZE \(operation 1\) has no gradient: it works on quantised"),
        (recurrent, r"RNN \(operation 0\) has no gradient: recurrent layers can only be frozen"),
    ],
)
def test_a_missing_gradient_names_its_operation(build, message):
    g = GraphBuilder()
    tape, y = Tape.of(g, build(g, g.input(F32, (2, 4))))
    with pytest.raises(NoGradientError, match=message):
        tape.backward(y)


def test_an_index_stops_the_flow():
    g = GraphBuilder()
    x = g.input(F32, (2, 4))
    index = g.op("CAST", g.op("ARGMAX", x, 0, out=tensor_type(I32)), out=tensor_type(F32))
    tape, y = Tape.of(g, g.op("MUL", x, index, NONE))
    tape.check(y)


def test_a_gradient_passes_frozen_quantised_weights():
    g = Network("float32")
    tape, y = Tape.of(g, g.dynamic_conv(g.image(2, 5, 5, 4), 4, 6, 3, stride=2))
    tape.check(y)
    assert any(isinstance(node.op, TransposedConv) for node in tape.b.nodes)


def test_the_gate_of_a_swish_is_not_kept():
    t = Tape()
    x = t.weight(5, 7)
    gate = x.unary(UnaryFunction.LOGISTIC)
    t.check(x * gate)
    assert not any(gate.tensor in node.inputs for node in t.b.nodes[2:])


def test_long_sums_over_pixels_are_cut_into_parts():
    t = Tape()
    t.check(t.weight(1000, 5).apply(MatMul(), t.weight(5, 7), t.weight(7)))


def test_a_root_of_zero_has_a_gradient_of_zero():
    assert gradient_at(lambda x: x.unary(UnaryFunction.SQRT), 0, 4) == [0, 0.25]


@pytest.mark.parametrize(
    ("values", "expected"), [((2, 0, 3), [0, 6, 0]), ((0, 2, 0), [0, 0, 0]), ((2, 4), [4, 2])]
)
def test_a_product_with_zeros(values, expected):
    assert gradient_at(lambda x: x.reduce(ReduceFunction.PROD, 0), *values) == expected


def test_equal_extremes_share_a_reduction_and_the_first_takes_a_pool():
    def pool(x):
        return x.reshape((1, 1, 4, 1)).apply(Pool(Pooling.MAX, columns=Window(4)))

    assert gradient_at(lambda x: x.reduce(ReduceFunction.MAX, 0), 1, 3, 2, 3) == [0, 0.5, 0, 0.5]
    assert gradient_at(pool, 1, 3, 2, 3) == [0, 1, 0, 0]

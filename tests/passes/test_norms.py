"""Each spelling of a normalisation becomes one node, and nothing that only resembles one does."""

import itertools

import numpy as np
import pytest

from nnapi_shim.ops.schema.slots import F32
from nnapi_shim.primitives.reduction import Norm
from nnapi_shim.primitives.storage import Reshape
from tests.support.graphs import GraphBuilder

NONE, RELU = 0, 1


class Rows(GraphBuilder):
    def __init__(self, shape, axes=(-1,)):
        super().__init__()
        self.axes = list(axes)
        self.x = self.input(F32, shape, value=self.rng.normal(0.7, 2, shape))
        row = shape[axes[0] :]
        self.gain, self.shift = self.constant(F32, row), self.constant(F32, row)

    def mean(self, x):
        return self.op("MEAN", x, self.axes, 1)

    def sum(self, x):
        return self.op("REDUCE_SUM", x, self.axes, True)

    def add(self, a, b):
        return self.op("ADD", a, np.float32([b]) if isinstance(b, float) else b, NONE)

    def sub(self, a, b, activation=NONE):
        return self.op("SUB", a, b, activation)

    def mul(self, a, b):
        return self.op("MUL", a, b, NONE)

    def square(self, x):
        return self.mul(x, x)

    def scale(self, spread, epsilon=0.01):
        return self.op("RSQRT", self.add(spread, epsilon))

    def primitives(self, *outputs):
        nodes = self.canonical(*outputs).nodes
        return [type(node.op) for node in nodes if not isinstance(node.op, Reshape)]


def keras(g, x):
    mean = g.mean(x)
    drift = g.square(g.mean(g.sub(x, mean)))
    variance = g.sub(g.mean(g.op("SQUARED_DIFFERENCE", x, mean)), drift, RELU)
    factor = g.mul(g.scale(variance), g.gain)
    return g.add(g.mul(x, factor), g.sub(g.shift, g.mul(mean, factor)))


def textbook(g, x):
    deviation = g.sub(x, g.mean(x))
    root = g.op("SQRT", g.add(g.mean(g.square(deviation)), 0.01))
    return g.add(g.mul(g.op("DIV", deviation, root, NONE), g.gain), g.shift)


def by_moments(g, x):
    mean = g.mean(x)
    variance = g.sub(g.mean(g.square(x)), g.square(mean), RELU)
    return g.mul(g.add(x, g.op("NEG", mean)), g.scale(variance))


def root_mean_square(g, x):
    return g.mul(g.gain, g.mul(x, g.scale(g.mean(g.square(x)))))


@pytest.mark.parametrize("spelling", [keras, textbook, by_moments, root_mean_square])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((1, 37, 45), [-1]), ((1, 5), [-1]), ((8, 8), [-1]), ((9, 2100), [-1]), ((3, 4, 5), [1, 2])],
)
def test_a_spelling_becomes_one_node(spelling, shape, axes):
    g = Rows(shape, axes)
    y = spelling(g, g.x)
    assert g.primitives(y) == [Norm]
    g.check(y)


SQUARES = {
    "MUL": lambda g, x: g.mul(x, x),
    "SQUARE": lambda g, x: g.op("SQUARE", x),
    "POW": lambda g, x: g.op("POW", x, np.float32([2])),
    "POW by a row": lambda g, x: g.op("POW", x, np.full(49, 2, np.float32)),
}
MEANS = {
    "MEAN": lambda g, x: g.mean(x),
    "SUM times": lambda g, x: g.mul(g.sum(x), np.float32([1 / 49])),
    "SUM over": lambda g, x: g.op("DIV", g.sum(x), np.float32([49]), NONE),
    "SUM of parts": lambda g, x: g.sum(g.mul(np.float32([1 / 49]), x)),
}
SCALINGS = {
    "RSQRT": lambda g, x, v: g.mul(x, g.op("RSQRT", v)),
    "SQRT": lambda g, x, v: g.op("DIV", x, g.op("SQRT", v), NONE),
    "1 / SQRT": lambda g, x, v: g.mul(g.op("DIV", np.float32([1]), g.op("SQRT", v), NONE), x),
    "POW": lambda g, x, v: g.mul(x, g.op("POW", v, np.float32([-0.5]))),
}
GAINS = {
    "none": lambda g, y: y,
    "w": lambda g, y: g.mul(y, g.gain),
    "1 + w": lambda g, y: g.mul(y, g.add(g.gain, 1.0)),
    "y + y w": lambda g, y: g.add(y, g.mul(y, g.gain)),
}


@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize("mean", MEANS)
def test_every_way_to_square_average_scale_and_weigh(mean, centered):
    g, outputs = Rows((2, 3, 49)), []
    for square, scaling, gain in itertools.product(SQUARES, SCALINGS, GAINS):
        x = g.input(F32, (2, 3, 49))
        x = g.sub(x, MEANS[mean](g, x)) if centered else x
        spread = g.add(MEANS[mean](g, SQUARES[square](g, x)), 0.01)
        outputs.append(GAINS[gain](g, SCALINGS[scaling](g, x, spread)))
    assert g.primitives(*outputs) == [Norm] * len(outputs)
    g.check(*outputs[::5])


def test_normalisations_in_a_row_stay_apart():
    g = Rows((6, 20))
    y = root_mean_square(g, keras(g, textbook(g, g.x)))
    assert g.primitives(y) == [Norm] * 3
    g.check(y)


def test_a_statistic_that_is_needed_elsewhere_is_still_computed():
    g = Rows((6, 20))
    y = keras(g, g.x)
    mean = g.nodes[0].output
    assert g.primitives(y, mean).count(Norm) == 1
    g.check(y, mean)


def uncentred(g, x):
    return g.mul(x, g.scale(g.mean(g.square(g.sub(x, g.mean(x))))))


def rectified_deviation(g, x):
    variance = g.mean(g.square(g.sub(x, g.mean(x))))
    return g.mul(g.sub(x, g.mean(x), RELU), g.scale(variance))


def scaled_by_columns(g, x):
    return g.mul(x, g.op("RESHAPE", g.scale(g.mean(g.square(x))), [1, 8]))


def gain_by_rows(g, x):
    return g.mul(x, g.mul(g.scale(g.mean(g.square(x))), g.constant(F32, (8, 1))))


def weighted_mean(g, x):
    return g.mul(x, g.scale(g.mean(g.mul(g.square(x), g.op("ABS", g.gain)))))


def two_epsilons(g, x):
    variance = g.mean(g.square(g.sub(x, g.mean(x))))
    return g.sub(g.mul(x, g.scale(variance)), g.mul(g.mean(x), g.scale(variance, 0.5)))


def of_another_tensor(g, x):
    return g.mul(g.input(F32, (8, 8)), g.scale(g.mean(g.square(x))))


@pytest.mark.parametrize(
    "lookalike",
    [
        uncentred,
        rectified_deviation,
        scaled_by_columns,
        gain_by_rows,
        weighted_mean,
        two_epsilons,
        of_another_tensor,
    ],
)
def test_a_lookalike_is_left_as_it_is(lookalike):
    g = Rows((8, 8))
    y = lookalike(g, g.x)
    assert Norm not in g.primitives(y)
    g.check(y)

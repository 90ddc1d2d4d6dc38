"""Builds canonical graphs with their backward passes, and checks the gradients.

t = Tape()
t.check(t.weight(3, 4) * t.weight(4))
"""

from dataclasses import replace

import numpy as np

from nnapi_shim.compiler.lowering import lower
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.numerics.quantization import store
from nnapi_shim.passes import optimize
from nnapi_shim.plan.encoding import encode
from nnapi_shim.primitives.elementwise import Cast
from nnapi_shim.primitives.interpreter import interpret
from nnapi_shim.primitives.storage import Convert, Reshape
from nnapi_shim.runtime.plan import Plan
from nnapi_shim.train.gradients import backpropagate, schedule_step
from nnapi_shim.train.gradients.terms import Term
from tests.support.graphs import ISAS, run_between_guards
from tests.support.plans import forced_cuts

STEP = 1e-7


def in_float64(nodes, values, output):
    """What the references give if no float is rounded, so that differences mean something."""
    values = dict(values)
    for node in nodes:
        inputs = tuple(Tensor(x.type, values[x]) if x in values else x for x in node.inputs)
        is_same, y = isinstance(node.op, Reshape | Convert | Cast), node.output
        result = inputs[0].array if is_same else node.op.reference(replace(node, inputs=inputs))
        result = np.reshape(result, y.shape)
        values[y] = result if y.type.is_float else store(result, y.type)
    return values[output]


def run_on_cpu(graph, feeds, isa=ISAS[-1], threads=1, side="end"):
    steps = schedule_step(graph, 0, isa, threads)
    plan = Plan(*encode(steps, flushes_denormals=False), [y.type for y in graph.outputs])
    return run_between_guards(plan, feeds, side)


class Tape:
    def __init__(self, seed=0):
        self.rng, self.b = np.random.default_rng(seed), Builder(lower)
        self.feeds, self.weights = {}, []

    @staticmethod
    def of(g, y):
        """The tape of a GraphBuilder, whose float inputs are the weights, and the term for y."""
        tape, graph = Tape(), g.canonical(y)
        tape.b.nodes += graph.nodes
        tape.feeds = {x: fed.array for x, fed in zip(graph.inputs, g.feeds.values(), strict=True)}
        tape.weights = [x for x in graph.inputs if x.type.is_float]
        return tape, Term(tape.b, graph.outputs[0])

    def input(self, value):
        x = Tensor(Tensor.of(value).type)
        self.feeds[x] = value
        return Term(self.b, x)

    def weight(self, *shape, low=-1, high=1):
        x = self.input(np.array(self.rng.uniform(low, high, shape), np.float32))
        self.weights.append(x.tensor)
        return x

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def backward(self, y):
        """The graph of the gradients of `sum(y * dy)`, for a random dy that is its last input."""
        dy = self.input(np.array(self.rng.uniform(-1, 1, y.shape), np.float32))
        found = backpropagate(self.b, {y.tensor: dy.tensor}, self.weights)
        outputs = [found.get(x) or dy.zeros(x.shape).tensor for x in self.weights]
        return Graph(tuple(self.b.nodes), tuple(self.feeds), tuple(outputs))

    def check(self, y):
        """The reference agrees with finite differences, and the CPU with the reference."""
        forward, graph = list(self.b.nodes), self.backward(y)
        feeds, ops = list(self.feeds.values()), [node.op for node in forward]
        gradients = [each.array for each in interpret(graph, list(map(Tensor.of, feeds)))]
        point = self.feeds | {x: self.feeds[x].astype(np.float64) for x in self.weights}
        for x, gradient in zip(self.weights, gradients, strict=True):
            assert gradient.shape == x.shape
            direction = self.rng.normal(size=x.shape)
            ends = [point | {x: point[x] + step * direction} for step in (STEP, -STEP)]
            after, before = (in_float64(forward, end, y.tensor) for end in ends)
            slope, terms = np.sum((after - before) * feeds[-1]) / (2 * STEP), gradient * direction
            assert abs(terms.sum() - slope) <= 1e-5 * (np.abs(terms).sum() + 0.1), ops

        graph, isa = optimize(graph), self.pick(*ISAS)
        alone = run_on_cpu(graph, feeds, isa)
        with forced_cuts():
            threaded = run_on_cpu(graph, feeds, isa, threads=3, side="start")
        for want, got, again in zip(gradients, alone, threaded, strict=True):
            assert got.tobytes() == again.tobytes(), f"{isa.name}: threads change the result"
            scale = max(np.abs(want).max(), 1)
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * scale, err_msg=isa.name)
        return gradients

"""A step that overwrites its state gives what the pure graph says."""

from unittest import mock

import numpy as np
import pytest

from nnapi_shim import _native
from nnapi_shim._enums import UnaryFunction
from nnapi_shim.devices.cpu.gemm import winograd
from nnapi_shim.graph import ABSENT, Graph, Tensor
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.passes import optimize
from nnapi_shim.plan.buffer_assignment import assign_buffers
from nnapi_shim.plan.encoding import encode
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import Conv, MatMul
from nnapi_shim.primitives.interpreter import interpret
from nnapi_shim.runtime.plan import Limits, Plan
from nnapi_shim.train.gradients import schedule_step
from nnapi_shim.train.gradients.terms import Term
from tests.support.gradients import Tape
from tests.support.graphs import ISAS
from tests.support.plans import forced_cuts

SIZE = 40


def descend(t, y):
    gradients = t.backward(y).outputs
    return [Term(t.b, w) - Term(t.b, g) * 0.1 for w, g in zip(t.weights, gradients, strict=True)]


def residual_layers(t, count=3, size=SIZE):
    """The product that reads a weight is fused with a sum that comes later."""
    x = t.input(t.rng.uniform(-1, 1, (4, size)).astype(np.float32))
    for _ in range(count):
        weights = t.weight(size, size, low=-0.2, high=0.2)
        x = x.apply(MatMul(transpose_b=True, clamp=Clamp(low=0.0)), weights, t.weight(size)) + x
    return descend(t, x)


def batched_weights(t):
    """The update is the epilogue of the product that gives the gradient."""
    return descend(t, t.weight(2, SIZE, SIZE).apply(MatMul(), t.weight(2, SIZE, SIZE), ABSENT))


def mirrored(t):
    w = t.weight(SIZE, SIZE)
    return descend(t, (w * w.flip([0])).unary(UnaryFunction.TANH) * w.transpose((1, 0)))


def crossed(t):
    """Each new value reads both old ones, and a third state stays as it is."""
    a, b, c = (t.weight(SIZE) for _ in range(3))
    return [a + b, a * b - c, c]


def read_through_a_view(t):
    a, b = t.weight(SIZE, 2), t.weight(2)
    return [a * 2, b + a.pad([(-3, 4 - SIZE), (0, 0)]).sum(0).reshape((2,))]


def reads_one_of_its_own_elements(t):
    w = t.weight(SIZE, SIZE)
    return [w + w.pad([(0, 1 - SIZE)] * 2)]


def step_of(t, new):
    """The graph, whose first inputs are the weights."""
    data = [x for x in t.feeds if x not in t.weights]
    return optimize(Graph(tuple(t.b.nodes), (*t.weights, *data), tuple(y.tensor for y in new)))


@pytest.mark.parametrize(
    "build",
    [
        *(residual_layers, batched_weights, mirrored, crossed),
        *(read_through_a_view, reads_one_of_its_own_elements),
    ],
)
def test_state_is_overwritten_only_after_its_last_read(build):
    t = Tape()
    graph, count = step_of(t, build(t)), len(t.weights)
    feeds = [t.feeds[x] for x in graph.inputs]
    expected = interpret(graph, list(map(Tensor.of, feeds)))
    with forced_cuts():
        steps = schedule_step(graph, count, ISAS[-1], 3)
    plan = Plan(*encode(steps, flushes_denormals=False), [y.type for y in graph.outputs])
    state = [x.copy() for x in feeds[:count]]
    plan.native.run(_native.Workspaces(), feeds[count:], state, *Limits())
    for got, want in zip(state, expected, strict=True):
        np.testing.assert_allclose(got, want.array, atol=1e-5)


def test_the_gradients_of_many_layers_are_never_kept_together():
    t, size = Tape(), 256
    graph = step_of(t, residual_layers(t, 10, size))
    assignment = assign_buffers(steps := schedule_step(graph, 20, ISAS[-1], 1).steps)
    arena = max(assignment.sizes.values())
    assert arena < 4 * t.feeds[t.weights[0]].nbytes  # Packed weights take room too.
    assert all(assignment.elides(step) for step in steps if step.copy)


@pytest.mark.parametrize("dilation", [1, 2])
def test_a_trained_filter_is_transformed_for_winograd_in_each_step(dilation):
    t, window = Tape(), Window(3, 1, dilation, dilation, dilation)
    y = t.weight(4, 16, 24, 24).apply(Conv(window, window), t.weight(32, 3, 3, 24), t.weight(32))
    with mock.patch.object(winograd, "work", wraps=winograd.work) as work:
        t.check(y * y)
    assert work.call_count == 4  # Forwards and backwards, on one thread and on several.

"""The graphs of a training step and of an evaluation, compiled into plans."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nnapi_shim import _native
from nnapi_shim._enums import UnaryFunction
from nnapi_shim._frontend import MAX_TENSOR_BYTES, ModelError
from nnapi_shim.compiler.lowering import lower
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.devices import CpuDevice
from nnapi_shim.graph import Array, Graph, Origin, Tensor, TensorType
from nnapi_shim.passes import optimize
from nnapi_shim.plan.encoding import encode
from nnapi_shim.primitives import Primitive
from nnapi_shim.runtime.plan import Plan
from nnapi_shim.runtime.planner import log_graph
from nnapi_shim.train.batching import add_batched
from nnapi_shim.train.endings import Ending, Layout
from nnapi_shim.train.gradients import backpropagate, schedule_step
from nnapi_shim.train.gradients.terms import Term
from nnapi_shim.train.losses import Prediction, Score, logits_from, score
from nnapi_shim.train.optimizers import Optimizer
from nnapi_shim.train.trained_part import Lowered

_NO_LIMIT_NS = 2**63


class Objective(NamedTuple):
    """What is asked of a forward graph."""

    loss: str
    has_labels: bool  # Else the targets are dense.
    layout: Layout
    ending: Ending


class Program:
    """A plan whose first inputs may be state, of which its first outputs are the new values."""

    def __init__(
        self, graph: Graph[Primitive], forward: Lowered, threads: int, states: int = 0
    ) -> None:
        graph, self._kept = optimize(graph), forward.model
        log_graph(graph)
        steps = schedule_step(graph, states, CpuDevice().isa, threads)
        self._plan = Plan(*encode(steps, flushes_denormals=True), [y.type for y in graph.outputs])
        self._sizes = [x.type.nbytes for x in graph.inputs[states:]]

    def run(
        self, workspaces: _native.Workspaces, inputs: list[Array], state: Sequence[Array] = ()
    ) -> list[Array]:
        """Updates `state` in place, and returns the other outputs."""
        assert [x.nbytes for x in inputs] == self._sizes  # The plan trusts its caller.
        results = [np.empty(y.shape, y.dtype) for y in self._plan.output_types[len(state) :]]
        try:
            self._plan.native.run(workspaces, inputs, [*state, *results], 0, _NO_LIMIT_NS)
        except _native.KernelError as error:
            raise ModelError(str(error)) from None
        return results


class _Scored:
    """The forward pass and the loss of a batch."""

    def __init__(
        self, forward: Lowered, weights: int, objective: Objective, calls: int, examples: int
    ) -> None:
        self.b = b = Builder(partial(lower, nested=True))
        self.weights = forward.graph.inputs[:weights]
        ending, (classes, inner) = objective.ending, objective.layout
        ends = *forward.graph.outputs, *filter(None, [ending.logits])
        graph = replace(forward.graph, outputs=ends)
        inputs, outputs = add_batched(b, graph, calls, set(self.weights))
        b.origin = Origin()
        if any(y.type.nbytes > MAX_TENSOR_BYTES for node in b.nodes for y in node.outputs):
            raise ModelError(f"a batch of {examples} has a result over the limit of 4 GiB")
        shape = rows, _ = outputs[0].size // classes, classes
        output, *found = (
            Term(b, y).reshape((rows // inner, classes, inner)).transpose((0, 2, 1)).reshape(shape)
            for y in outputs
        )
        logits = found[0] * ending.beta if found else logits_from(output, ending.kind)
        prediction = Prediction(output, ending.kind, logits)
        targets = _input(np.int32, rows) if objective.has_labels else _input(np.float32, *shape)
        shares = _input(np.float32, examples, 1)
        self.score: Score = score(objective.loss, prediction, Term(b, targets), Term(b, shares))
        self.data = *inputs[weights:], targets, shares
        reported = self.score.total, self.score.losses, self.score.hits
        self.results = [term.tensor for term in reported if term]


def _input(dtype: type, *shape: int) -> Tensor:
    return Tensor(TensorType.of(dtype, shape))


def evaluation_graph(
    forward: Lowered, weights: int, objective: Objective, calls: int, examples: int
) -> Graph[Primitive]:
    """(*weights, *features, targets, shares) -> (total loss, losses, hits if there are any)."""
    scored = _Scored(forward, weights, objective, calls, examples)
    return Graph(tuple(scored.b.nodes), (*scored.weights, *scored.data), tuple(scored.results))


def step_graph(
    forward: Lowered,
    boosts: Sequence[float],
    objective: Objective,
    calls: int,
    examples: int,
    optimizer: Optimizer,
) -> Graph[Primitive]:
    """(*state, *features, targets, shares, rate, correction) -> (*state, as an evaluation).

    The state is each weight followed by its moments. It stays as it is if the loss is not finite.
    `boosts` multiply the rate, one for each weight.
    """
    scored = _Scored(forward, len(boosts), objective, calls, examples)
    b = scored.b
    gradients = backpropagate(b, scored.score.seeds, scored.weights)
    if not gradients:
        raise ModelError("no gradient reaches the weights that are to be trained")
    is_finite = scored.score.total.unary(UnaryFunction.ABS) < np.inf
    rate, correction = (Term(b, _input(np.float32)) for _ in range(2))
    rates = {boost: rate * boost for boost in dict.fromkeys(boosts)}
    before, after = [], []
    for weight, boost in zip(scored.weights, boosts, strict=True):
        moments = (Tensor(weight.type) for _ in range(optimizer._moments))
        new = old = [Term(b, x) for x in (weight, *moments)]
        if weight in gradients:
            # The weight's update reads the moments as stored, so that they need no temporaries.
            (w, *kept), g = old, Term(b, gradients[weight])
            kept = list(map(is_finite.select, optimizer._next_moments(w, g, kept), kept))
            change = optimizer._direction(w, g, kept, correction) * rates[boost]
            new = [is_finite.select(w - change, w), *kept]
        before += [term.tensor for term in old]
        after += [term.tensor for term in new]
    inputs = *before, *scored.data, rate.tensor, correction.tensor
    return Graph(tuple(b.nodes), inputs, (*after, *scored.results))

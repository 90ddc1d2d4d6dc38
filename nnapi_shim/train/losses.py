"""Losses, their gradients and accuracy, as nodes of the training step.

A cross-entropy begins at the logits, before the model's own softmax or sigmoid. So it neither
overflows nor loses its gradient where a probability has rounded to 0 or 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnapi_shim._enums import UnaryFunction
from nnapi_shim.graph import Tensor
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.elementwise import Clip
from nnapi_shim.primitives.reduction import ArgReduce, Softmax
from nnapi_shim.train.endings import Kind
from nnapi_shim.train.gradients.terms import Term

MSE, CROSS_ENTROPY, BINARY_CROSS_ENTROPY = "mse", "cross_entropy", "binary_cross_entropy"
_LEAST_PROBABILITY = 1e-7  # That float32 can take from 1.
_TINY = 1e-30  # Keeps a logarithm and its gradient finite.


class Prediction(NamedTuple):
    """Each is [rows, classes]. An example may have many rows, such as one for each pixel."""

    output: Term
    kind: Kind
    logits: Term


def _logarithm(x: Term) -> Term:
    return (x + _TINY).unary(UnaryFunction.LOG)


def _log_odds(chance: Term) -> Term:
    chance = chance.apply(Clip(Clamp(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))
    return (chance / (1 - chance)).unary(UnaryFunction.LOG)


def logits_from(output: Term, kind: Kind) -> Term:
    """For a model that has no tensor of them, such as one that averages probabilities."""
    if kind is Kind.DISTRIBUTION:
        return _logarithm(output)
    return _log_odds(output) if kind is Kind.PROBABILITIES else output


class _Terms(NamedTuple):
    values: Term  # Their sum over a row, times `weight`, is the row's loss.
    weight: float
    source: Term
    gradient: Term  # Of that sum with respect to `source`.


def _squared_error(p: Prediction, targets: Term) -> _Terms:
    error = p.output - targets
    return _Terms(error * error, 1 / error.shape[1], p.output, error * 2)


def _cross_entropy(p: Prediction, targets: Term) -> _Terms:
    logarithms = p.logits.apply(Softmax(log=True))
    gradient = logarithms.unary(UnaryFunction.EXP) * targets.sum(1) - targets
    # A class that the model masks out has the logarithm -inf, and 0 times that is no number.
    values = targets.equals(0).select(0, -logarithms * targets)
    return _Terms(values, 1, p.logits, gradient)


def _binary_cross_entropy(p: Prediction, targets: Term) -> _Terms:
    z = _log_odds(p.logits.apply(Softmax())) if p.kind.is_normalized else p.logits
    tail = ((-z.unary(UnaryFunction.ABS)).unary(UnaryFunction.EXP) + 1).unary(UnaryFunction.LOG)
    values = z.apply(Clip(Clamp(low=0))) - z * targets + tail
    return _Terms(values, 1 / z.shape[1], z, z.unary(UnaryFunction.LOGISTIC) - targets)


LOSSES: dict[str, Callable[[Prediction, Term], _Terms]] = {
    MSE: _squared_error,
    CROSS_ENTROPY: _cross_entropy,
    BINARY_CROSS_ENTROPY: _binary_cross_entropy,
}


class Score(NamedTuple):
    losses: Term  # Of each example.
    hits: Term | None  # The part of each example that is predicted rightly.
    total: Term  # The losses, weighted by the examples' shares.
    seeds: dict[Tensor, Tensor]  # Where the backward pass begins, with the gradient of `total`.


def _largest(x: Term) -> Term:
    return x.reshape((*x.shape, 1)).apply(ArgReduce(largest=True, leading_nan_wins=False))


def score(loss: str, p: Prediction, targets: Term, shares: Term) -> Score:
    """`targets` are float32 rows like the output's, or an int32 label for each row.

    `shares` is a column, which says how much each example counts: 0 if it only fills the batch.
    """
    (rows, classes), (examples, _) = p.logits.shape, shares.shape

    def by_example(x: Term) -> Term:
        return x.reshape((examples, x.tensor.size // examples))

    labels = None if targets.tensor.type.is_float else targets.reshape((rows, 1))
    targets = labels.equals(np.arange(classes)).select(1, 0) if labels else targets
    targets = targets.reshape((rows, classes))

    terms = LOSSES[loss](p, targets)
    weight = terms.weight * examples / rows
    losses = by_example(terms.values).sum(1) * weight
    gradient = (by_example(terms.gradient) * (shares * weight)).reshape((rows, classes))

    is_right = None
    if labels or loss == CROSS_ENTROPY:
        is_right = _largest(p.logits).equals(labels or _largest(targets))
    elif loss == BINARY_CROSS_ENTROPY:
        is_right = (terms.source.of(0) < terms.source).equals(targets.of(0.5) < targets)
    hits = is_right and by_example(is_right.select(1, 0)).mean(1)
    total = (losses * shares).sum(0).reshape(())
    return Score(losses, hits, total, {terms.source.tensor: gradient.tensor})

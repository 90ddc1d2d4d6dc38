"""Update rules, as nodes of the training step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from nnapi_shim._enums import UnaryFunction
from nnapi_shim.train.gradients.terms import Term


def _check(name: str, value: float | None, below: float = math.inf) -> None:
    if value is not None and not 0 <= value < below:
        limits = "0 or more" if below == math.inf else f"at least 0 and less than {below:g}"
        raise ValueError(f"{name} must be {limits}, not {value}")


def _with_decay(x: Term, w: Term, decay: float) -> Term:
    return x + w * decay if decay else x


@dataclass(frozen=True)
class SGD:
    """`v = momentum * v + g + weight_decay * w`, and then `w -= learning_rate * v`."""

    learning_rate: float | None = None  # None leaves it to the trainer.
    momentum: float = 0.0
    weight_decay: float = 0.0

    _usual_rate = 0.01

    def __post_init__(self) -> None:
        _check("the learning rate", self.learning_rate)
        _check("momentum", self.momentum, 1)
        _check("weight decay", self.weight_decay)

    @property
    def _moments(self) -> int:
        """How many values it keeps beside each weight."""
        return 1 if self.momentum else 0

    def _classifier_rate(self, depth: int) -> float:
        """For so many whitened features, whose sum of squares bounds the loss's curvature."""
        return min(16 / depth, 0.5) * (1 - self.momentum)

    def _correction(self, step: int) -> float:
        return 1.0

    def _next_moments(self, w: Term, g: Term, moments: Sequence[Term]) -> list[Term]:
        return [v * self.momentum + _with_decay(g, w, self.weight_decay) for v in moments]

    def _direction(self, w: Term, g: Term, moments: Sequence[Term], correction: Term) -> Term:
        """What the weight moves against, given the new moments."""
        return moments[0] if moments else _with_decay(g, w, self.weight_decay)


@dataclass(frozen=True)
class Adam:
    """Keras's, which adds `epsilon` before correcting the bias. The decay is AdamW's."""

    learning_rate: float | None = None  # None leaves it to the trainer.
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7
    weight_decay: float = 0.0

    _usual_rate = 0.001
    _moments = 2

    def __post_init__(self) -> None:
        _check("the learning rate", self.learning_rate)
        _check("beta1", self.beta1, 1)
        _check("beta2", self.beta2, 1)
        _check("weight decay", self.weight_decay)
        if not 1e-37 < self.epsilon < math.inf:  # Else a gradient of 0 would give 0 / 0.
            raise ValueError(f"epsilon must be positive in float32, not {self.epsilon}")

    def _classifier_rate(self, depth: int) -> float:
        """For so many whitened features. Each weight moves by about the rate in a step."""
        return min(1 / depth, 0.05)

    def _correction(self, step: int) -> float:
        """For the moments' having begun at 0. Steps count from 1."""
        return math.sqrt(1 - self.beta2**step) / (1 - self.beta1**step)

    def _next_moments(self, w: Term, g: Term, moments: Sequence[Term]) -> list[Term]:
        m, v = moments
        return [m * self.beta1 + g * (1 - self.beta1), v * self.beta2 + g * g * (1 - self.beta2)]

    def _direction(self, w: Term, g: Term, moments: Sequence[Term], correction: Term) -> Term:
        m, v = moments
        ratio = m * correction / (v.unary(UnaryFunction.SQRT) + self.epsilon)
        return _with_decay(ratio, w, self.weight_decay)


Optimizer = SGD | Adam

"""Recurrent layers: what each step's input adds to the gates, and then the walk through time.

`numerics.recurrence` has the layout of the weights and the order of the gates.
Sums are float32, or int32 in fixed point. Any input may be computed at run time.
"""

from __future__ import annotations

from nnapi_shim._enums import RecurrentActivation
from nnapi_shim.graph import Node
from nnapi_shim.numerics.integer_gates import Rescale
from nnapi_shim.numerics.recurrence import Arithmetic, FixedPointCell, FloatCell
from nnapi_shim.primitives.base import Primitive, Work


class Gates(Primitive):
    """(x [..., K], weights, bias [G * U] or ABSENT, addend or ABSENT) -> sums [..., G * U]."""

    arithmetic: Arithmetic

    def work(self, node: Node[Gates]) -> Work:
        return super().work(node).with_product(node.output, node.inputs[1])


class Recurrence(Primitive):
    """A walk along [T, B, ...] tensors, or [B, T, ...] ones if it is not time major."""

    arithmetic: Arithmetic  # Of the recurrent weights.
    time_major: bool
    reverse: bool


class Rnn(Recurrence):
    """(sums, weights, output state [B, U]) -> (outputs, output state)."""

    activation: RecurrentActivation

    def work(self, node: Node[Rnn]) -> Work:
        return super().work(node).with_product(*node.inputs[:2])


class Lstm(Recurrence):
    """-> (outputs, output state, cell state), from these inputs:

    sums, weights, output state [B, O], cell state [B, U], and then, each of which may be ABSENT,
    peepholes [G - 1, U], norm weights [G, U], norm biases [G, U], projection [1, O, U] and its
    bias [O]. The weights are ABSENT too if there is one step, whose sums are complete.
    """

    cell: FloatCell | FixedPointCell
    projection: Arithmetic

    def work(self, node: Node[Lstm]) -> Work:
        sums, weights, projection = node.inputs[0], node.inputs[1], node.inputs[7]
        return super().work(node).with_product(sums, weights).with_product(sums, projection)


class Svdf(Primitive):
    """(features [B, F], weights [F, M], bias [U] or ABSENT, state [B, F * M]) -> (state, [B, U]).

    A filter weighs its last M features, and a unit adds up F / U filters. In fixed point the
    features are int32, weights and state int16 and the output int8.
    """

    finish: RecurrentActivation | Rescale
    # TFLite's state holds all M features. NNAPI's has dropped the oldest, and ends in a zero.
    keeps_oldest: bool

    def work(self, node: Node[Svdf]) -> Work:
        return super().work(node).with_product(*node.inputs[:2])

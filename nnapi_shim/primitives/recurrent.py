"""Recurrent layers: what each step's input adds to the gates, and then the walk through time.

Weights are [G, U, K]: G gates of U units, each reading K values. An LSTM's gates come in the order
cell, forget, output and input; one with three gates couples its input gate to its forget gate.
Sums are float32, or int32 in fixed point. Any input may be computed at run time.
"""

from __future__ import annotations

from typing import NamedTuple

from nnapi_shim._enums import RecurrentActivation
from nnapi_shim.graph import Node
from nnapi_shim.numerics.integer_gates import Rescale
from nnapi_shim.primitives.base import Primitive, Work


class DynamicRange(NamedTuple):
    """Float32 rows times int8 weights. Each row is first quantised to 8 bits over its own range."""

    scales: tuple[float, ...]  # Of each gate's weights.
    asymmetric: bool


class FixedPoint(NamedTuple):
    """Int8 rows times int8 weights: `clamp(rescale(bias + sum) + addend + zero_point)`."""

    rescales: tuple[Rescale, ...]  # One for each gate.
    input_zero_point: int
    weight_zero_point: int = 0
    zero_point: int = 0
    bounds: tuple[int, int] = (-(2**15), 2**15 - 1)


# How rows are multiplied by weights. None is plain float32.
Arithmetic = DynamicRange | FixedPoint | None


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


class FloatCell(NamedTuple):
    activation: RecurrentActivation  # Of the cell gate and of the cell state.
    clip: float  # Of the cell state. This and the next are infinite for no clipping.
    projection_clip: float


class FixedPointCell(NamedTuple):
    """An int16 cell state and an int8 output. Gates are Q3.12 before activation and Q0.15 after."""

    kept: Rescale  # From forget gate * cell state to the cell state.
    added: Rescale  # From input gate * cell gate to the cell state.
    hidden: Rescale  # From output gate * tanh(cell state) to the hidden state.
    hidden_zero_point: int
    # The cell state is shifted left, saturating, and tanh then sees this many integer bits in it.
    tanh_shift: int
    tanh_bits: int
    bounds: tuple[int, int] = (-(2**15), 2**15 - 1)  # Of the cell state.
    peepholes: tuple[Rescale, ...] = ()  # From weight * cell state to each gate but the cell gate.
    norms: tuple[Rescale, ...] = ()  # From each normalised and weighted gate to Q3.12.
    variance_floors: tuple[int, ...] = ()  # What stands in for each gate's variance of zero.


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

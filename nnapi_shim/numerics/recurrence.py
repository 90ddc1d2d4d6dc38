"""Recurrent layers: the gates' sums, the cells and the loop over time steps.

Weights are [G, U, K]: G gates of U units, each reading K values. An LSTM's gates come in the order
cell, forget, output and input; one with three gates couples its input gate to its forget gate.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnapi_shim._enums import FuseCode, RecurrentActivation
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, TensorType
from nnapi_shim.numerics import integer_gates
from nnapi_shim.numerics.blas import matmul
from nnapi_shim.numerics.clamp import ACTIVATION_CLAMPS
from nnapi_shim.numerics.dynamic_range import quantize_rows
from nnapi_shim.numerics.functions import logistic
from nnapi_shim.numerics.integer_gates import Rescale, look_up, rescale, saturate

_CELL, _FORGET, _OUTPUT, _INPUT = range(4)
_VARIANCE_EPSILON = 1e-8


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


class FloatCell(NamedTuple):
    activation: RecurrentActivation  # Of the cell gate and of the cell state.
    clip: float  # Bounds the cell state. Both clips are infinite if there is none.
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
    variance_floors: tuple[int, ...] = ()  # For each gate, what replaces a variance of zero.


def _by_gate(x: Array, weights: Array) -> Array:
    """[..., D] with [G, U, D] gives [..., G, U]."""
    gates, units, depth = weights.shape
    sums = matmul(x, weights.reshape(gates * units, depth).T)
    return sums.reshape(*x.shape[:-1], gates, units)


def multiply(
    x: Array, weights: Array, arithmetic: Arithmetic, bias: Any = 0, addend: Any = 0
) -> Array:
    """[..., K] with [G, U, K] gives the gates' sums [..., G, U], in float64 or int64."""
    matrix = weights.astype(np.float64)
    if isinstance(arithmetic, FixedPoint):
        centered = x.astype(np.float64) - arithmetic.input_zero_point
        exact = _by_gate(centered, matrix - arithmetic.weight_zero_point)
        sums = np.moveaxis(exact.astype(np.int64) + bias, -2, 0)
        sums = np.stack(list(map(rescale, sums, arithmetic.rescales)), -2)
        return np.asarray(np.clip(sums + addend + arithmetic.zero_point, *arithmetic.bounds))
    factor: Array = np.ones(1)
    if arithmetic is not None:
        stored, scales, zero_points = quantize_rows(
            x.reshape(-1, x.shape[-1]), arithmetic.asymmetric
        )
        x, scales = (stored - zero_points).reshape(x.shape), scales.reshape(*x.shape[:-1], 1)
        factor = (scales * np.array(arithmetic.scales, np.float32))[..., np.newaxis]
    return np.asarray(_by_gate(x.astype(np.float64), matrix) * factor + bias + addend)


def activate(x: Array, activation: int) -> Array:
    if activation == RecurrentActivation.TANH:
        return np.asarray(np.tanh(x))
    if activation == RecurrentActivation.LOGISTIC:
        return logistic(x)
    return np.asarray(np.clip(x, *ACTIVATION_CLAMPS[FuseCode(activation)]))


class LstmCell(NamedTuple):
    """What an LSTM does with its gates' sums."""

    cell: FloatCell | FixedPointCell
    output_dtype: np.dtype[Any]
    peepholes: Array | None = None  # For each gate but the cell gate.
    norm_weights: Array | None = None
    norm_biases: Array | None = None
    projection: Array | None = None
    projection_bias: Array | None = None
    projection_arithmetic: Arithmetic = None

    def step(self, sums: Array, state: Array) -> tuple[Array, Array]:
        """From the sums [B, G, U] and the cell state to the output state and the cell state."""
        if isinstance(self.cell, FloatCell):
            output, state = self._in_float(self.cell, sums, state)
        else:
            output, state = self._in_fixed_point(self.cell, sums, state)
        if self.projection is not None:
            bias = 0 if self.projection_bias is None else self.projection_bias
            output = multiply(output, self.projection, self.projection_arithmetic, bias)[:, 0]
            if isinstance(self.cell, FloatCell):
                output = np.clip(output, -self.cell.projection_clip, self.cell.projection_clip)
        return output, state

    def _in_float(self, cell: FloatCell, sums: Array, state: Array) -> tuple[Array, Array]:
        def gate(index: int, seen: Array) -> Array:
            x: Array = sums[:, index]
            if self.peepholes is not None and index != _CELL:
                x = x + self.peepholes[index - 1] * seen
            if self.norm_weights is not None and self.norm_biases is not None:
                deviation = np.sqrt(x.var(-1, keepdims=True) + _VARIANCE_EPSILON)
                x = (x - x.mean(-1, keepdims=True)) / deviation * self.norm_weights[index]
                x = x + self.norm_biases[index]
            return activate(x, cell.activation) if index == _CELL else logistic(x)

        kept = gate(_FORGET, state)
        admitted = gate(_INPUT, state) if sums.shape[1] > _INPUT else 1 - kept
        state = np.clip(kept * state + admitted * gate(_CELL, state), -cell.clip, cell.clip)
        return gate(_OUTPUT, state) * activate(state, cell.activation), state

    def _in_fixed_point(
        self, cell: FixedPointCell, sums: Array, state: Array
    ) -> tuple[Array, Array]:
        def gate(index: int, seen: Array) -> Array:
            x: Array = sums[:, index]
            if self.peepholes is not None and index != _CELL:
                peeked = self.peepholes[index - 1] * seen
                x = saturate(x + rescale(peeked, cell.peepholes[index - 1]))
            if self.norm_weights is not None and self.norm_biases is not None:
                learned = self.norm_weights[index], self.norm_biases[index]
                rule = cell.norms[index], cell.variance_floors[index]
                x = np.stack([integer_gates.normalize(row, *learned, *rule) for row in x])
            if index == _CELL:
                return look_up(integer_gates.tanh_table(integer_gates.GATE_BITS), x)
            return look_up(integer_gates.logistic_table(), x)

        kept = gate(_FORGET, state)
        admitted = gate(_INPUT, state) if sums.shape[1] > _INPUT else integer_gates.ONE - kept
        added = rescale(admitted * gate(_CELL, state), cell.added)
        state = np.clip(rescale(kept * state, cell.kept) + added, *cell.bounds)
        tanh = integer_gates.tanh_table(cell.tanh_bits)
        squashed = look_up(tanh, saturate(state << cell.tanh_shift))
        hidden = rescale(gate(_OUTPUT, state) * squashed, cell.hidden) + cell.hidden_zero_point
        return saturate(hidden, self.output_dtype), state


def walk(
    sums: Array,
    weights: Array,
    arithmetic: Arithmetic,
    states: Sequence[Array],
    step: Callable[..., Sequence[Array]],
    *,
    time_major: bool,
    reverse: bool,
) -> list[Array]:
    """A layer's outputs and last states, from what its inputs add to the gates: [T, B, G, U].

    `step` takes one time step's sums and every state but the output state, and gives all the next.
    """
    outputs = np.zeros((*sums.shape[:2], states[0].shape[1]), sums.dtype)
    states = [state.astype(sums.dtype) for state in states]
    order = slice(None, None, -1 if reverse else 1)
    in_time = (x[order] if time_major else x.swapaxes(0, 1)[order] for x in (sums, outputs))
    for addend, output in zip(*in_time, strict=True):
        states = step(multiply(states[0], weights, arithmetic, addend=addend), *states[1:])
        output[:] = states[0]
    return [outputs, *states]


def remember(state: Array, features: Array, keeps_oldest: bool) -> tuple[Array, Array]:
    """SVDF's window [B, F, M], which ends in the newest features [B, F], and its next state."""
    state, newest = state.reshape(*features.shape, -1), features[..., np.newaxis]
    window = np.concatenate([state[..., 1:] if keeps_oldest else state[..., :-1], newest], -1)
    return window, window if keeps_oldest else np.dstack([window[..., 1:], np.zeros_like(newest)])


def finish_svdf(
    terms: Array, bias: Any, finish: RecurrentActivation | Rescale, output: TensorType
) -> Array:
    """The output, from the window times its weights."""
    sums = terms.reshape(*output.shape, -1).sum(-1) + bias
    if isinstance(finish, Rescale):
        return saturate(rescale(sums, finish) + output.zero_point, np.int8)
    return activate(sums, finish)

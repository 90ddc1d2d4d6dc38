"""RNN, GRU and LSTM. The usual LSTM is NNAPI's, and any other layer is a loop."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim._enums import RecurrentActivation
from nnapi_shim.onnx import arrays
from nnapi_shim.onnx.arrays import (
    concat,
    cut,
    dim,
    flip,
    full,
    move_axis,
    take,
    unsqueeze,
    vector,
    where,
)
from nnapi_shim.onnx.bodies import Turn, Values, repeat
from nnapi_shim.onnx.operators.elementwise import relu, sigmoid, tanh
from nnapi_shim.onnx.operators.products import gemm
from nnapi_shim.onnx.operators.table import operator
from nnapi_shim.onnx.values import Call, Value, blank, cast, const, emit, writer

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {"relu": relu, "sigmoid": sigmoid, "tanh": tanh}
_REFUSED = {
    "activations": (
        "activations other than Relu, Sigmoid and Tanh",
        lambda names: any(name.lower() not in _ACTIVATIONS for name in names),
    )
}
_LSTM_ACTIVATIONS = ["sigmoid", "tanh", "tanh"]


class _Layer(NamedTuple):
    """One direction. The gates of each parameter lie end to end."""

    weights: Value
    recurrent: Value
    biases: Value  # The input's, and then the recurrent ones.
    peepholes: Value | None
    activations: list[str]
    clip: float | None

    def gates(self, x: Value, first: int, count: int = 1, axis: int = -1) -> Value:
        units = self.recurrent.shape[1]
        return cut(x, {axis: (first * units, (first + count) * units, 1)})

    def bias(self, is_recurrent: bool) -> Value:
        count = self.recurrent.shape[0] // self.recurrent.shape[1]
        return self.gates(self.biases, count * is_recurrent, count)

    def recur(self, h: Value, first: int, count: int) -> Value:
        weights, bias = (self.gates(x, first, count, 0) for x in (self.recurrent, self.bias(True)))
        return gemm(h, weights, bias, transb=1)

    def activate(self, position: int, x: Value) -> Value:
        x = x if self.clip is None else arrays.clip(x, -self.clip, self.clip)
        return _ACTIVATIONS[self.activations[position]](x)


# From the input's share of the gates and the states, to the next states.
Cell = Callable[..., Values]


def _fused_lstm(layer: _Layer, x: Value, state: Values) -> Turn:
    def each(x: Value | None, *order: int) -> list[Value | None]:
        return [x and layer.gates(x, gate, axis=0) for gate in order]

    order = 0, 2, 3, 1  # ONNX has input, output, forget and cell.
    matrices = *each(layer.weights, *order), *each(layer.recurrent, *order)
    rows = *each(layer.peepholes, 0, 2, 1), *each(layer.bias(False) + layer.bias(True), *order)
    projection, clips, time_major, norms = [None] * 2, [0.0] * 2, True, [None] * 4
    settings = RecurrentActivation.TANH, *clips, time_major, *norms
    operands = x, *matrices, *rows, *projection, *state, *settings
    results = [blank(x.dtype, rank) for rank in (3, 2, 2)]
    writer().write(Call(Op.UNIDIRECTIONAL_SEQUENCE_LSTM, operands), results)
    return Turn(results[1:], results[:1])


def _walk(cell: Cell, layer: _Layer, x: Value, state: Values, lengths: Value | None) -> Turn:
    sums = gemm(x, layer.weights, layer.bias(False), transb=1)

    def step(index: Value, old: Values) -> Turn:
        new = cell(layer, take(sums, index, 0), *old)
        if lengths is None:
            return Turn(new, new[:1])
        is_live = index < unsqueeze(cast(lengths, np.int64), 1)
        kept = [where(is_live, *pair) for pair in zip(new, old, strict=True)]
        return Turn(kept, [where(is_live, new[0], 0)])

    if x.has_shape and x.shape[0] == 1:  # As when a stream is fed a frame at a time.
        last, (row,), _ = step(const(0, np.int64), state)
        return Turn(last, [unsqueeze(row, 0)])
    return repeat(step, state, dim(x, 0))


def _run(
    cell: Cell,
    inputs: Sequence[Any],
    state_count: int,
    defaults: list[str],
    *,
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Value]:
    given: list[Any] = [*inputs, *[None] * (6 + state_count - len(inputs))]
    x, weights, recurrent, biases, lengths, *initial, peepholes = given
    directions = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    names = [name.lower() for name in activations] or defaults * 2
    x, (_, size, units) = move_axis(x, layout, 0), recurrent.shape
    biases = biases or full([len(directions), 2 * size], 0, x.dtype)
    zeros = full(vector(dim(x, 1), units), 0, x.dtype)

    def reverse(sequence: Value) -> Value:
        return emit(Op.REVERSE_SEQUENCE, sequence, lengths, 0, 1) if lengths else flip(sequence, 0)

    results = []
    for index, is_backward in enumerate(directions):
        own: Any = [p and take(p, const(index), 0) for p in (weights, recurrent, biases, peepholes)]
        layer = _Layer._make([*own, names[index * len(defaults) :][: len(defaults)], clip])
        state = [take(each, const(index), layout) if each else zeros for each in initial]
        steps = reverse(x) if is_backward else x
        is_usual = layer.activations == _LSTM_ACTIVATIONS and not (lengths or clip)
        if cell is _lstm_cell and is_usual and x.dtype == np.float32:
            last, (rows,), _ = _fused_lstm(layer, steps, state)
        else:
            last, (rows,), _ = _walk(cell, layer, steps, state, lengths)
        results.append([reverse(rows) if is_backward else rows, *last])
    rows, *last = (
        concat([unsqueeze(x, -3) for x in each], -3) for each in zip(*results, strict=True)
    )
    return [move_axis(each, -2, 0) if layout else each for each in (rows, *last)]


@operator("RNN", refuses=_REFUSED)
def rnn(*inputs: Value | None, **attributes: Any) -> list[Value]:
    def cell(layer: _Layer, sums: Value, h: Value) -> Values:
        return [layer.activate(0, sums + layer.recur(h, 0, 1))]

    return _run(cell, inputs, 1, ["tanh"], **attributes)


@operator("GRU", refuses=_REFUSED)
def gru(*inputs: Value | None, linear_before_reset: int = 0, **attributes: Any) -> list[Value]:
    def cell(layer: _Layer, sums: Value, h: Value) -> Values:
        both = layer.activate(0, layer.gates(sums, 0, 2) + layer.recur(h, 0, 2))
        update, reset = layer.gates(both, 0), layer.gates(both, 1)
        past = reset * layer.recur(h, 2, 1) if linear_before_reset else layer.recur(reset * h, 2, 1)
        return [(1 - update) * layer.activate(1, layer.gates(sums, 2) + past) + update * h]

    return _run(cell, inputs, 1, ["sigmoid", "tanh"], **attributes)


def _lstm_cell(layer: _Layer, sums: Value, h: Value, c: Value) -> Values:
    sums += layer.recur(h, 0, 4)

    def gate(position: int, cell_state: Value) -> Value:
        total = layer.gates(sums, position)
        seen = layer.peepholes and layer.gates(layer.peepholes, position) * cell_state
        return layer.activate(0, total + seen if seen else total)

    c = gate(2, c) * c + gate(0, c) * layer.activate(1, layer.gates(sums, 3))
    return [gate(1, c) * layer._replace(clip=None).activate(2, c), c]


@operator("LSTM", refuses=_REFUSED | {"input_forget": ("coupled gates", bool)})
def lstm(*inputs: Value | None, input_forget: int = 0, **attributes: Any) -> list[Value]:
    return _run(_lstm_cell, inputs, 2, _LSTM_ACTIVATIONS, **attributes)

"""Recurrent layers: one product for the inputs of all steps, and then the recurrence."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nnapi_shim._enums import OperationCode, RecurrentActivation
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.graph import ABSENT, Shape, Tensor, with_size
from nnapi_shim.graph.tensor import concatenated
from nnapi_shim.numerics.recurrence import Arithmetic, FixedPointCell, FloatCell
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs import quantized_lstm, svdf
from nnapi_shim.ops.defs.lstm import float_cell
from nnapi_shim.ops.defs.recurrence import Layer, arrange_outputs, float_arithmetic
from nnapi_shim.primitives.convolution import MatMul
from nnapi_shim.primitives.movement import Concat
from nnapi_shim.primitives.recurrent import Gates, Lstm, Recurrence, Rnn, Svdf

_RECURRENT = "recurrent_to_{}"


def _join(b: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    """The parts' stored values side by side. Whoever reads them knows their scales."""
    first, axis = parts[0], axis % parts[0].rank
    if len(parts) == 1:
        return first
    if all(part.is_constant for part in parts):
        return concatenated(axis, parts)
    size = sum(part.shape[axis] for part in parts)
    joined = first.type.with_shape(with_size(first.shape, axis, size))
    return b.add(Concat(axis), [b.retype(p, joined.with_shape(p.shape)) for p in parts])


def _stack(b: Builder, parts: Sequence[Tensor]) -> Tensor:
    return b.reshape(_join(b, parts, 0), (len(parts), *parts[0].shape)) if parts else ABSENT


def _gates(
    b: Builder,
    x: Tensor,
    weights: Sequence[Tensor],
    arithmetic: Arithmetic,
    bias: Tensor = ABSENT,
    addend: Tensor = ABSENT,
) -> Tensor:
    channels, stacked = len(weights) * weights[0].shape[0], _stack(b, weights)
    if not bias.omitted:
        bias = b.reshape(bias, (channels,))
    if arithmetic is not None or not addend.omitted:
        return b.add(Gates(arithmetic), [x, stacked, bias, addend])
    return b.add(MatMul(transpose_b=True), [x, b.reshape(stacked, (channels, x.shape[-1])), bias])


def _input_sums(b: Builder, layer: Layer, arithmetic: Callable[[str], Arithmetic]) -> Tensor:
    # A normalised gate gets its bias afterwards.
    sums, bias = ABSENT, ABSENT if layer.each("{}_norm") else _stack(b, layer.each("{}_bias"))
    for pattern, x in layer.feeds.items():
        sums, bias = _gates(b, x, layer.each(pattern), arithmetic(pattern), bias, sums), ABSENT
    return sums


def _walk(
    b: Builder, layer: Layer, op: Recurrence, sums: Tensor, weights: Tensor, *rest: Tensor
) -> Sequence[Tensor]:
    """The layer's output and next states."""
    sizes = zip(layer.states.values(), (layer.width, layer.units), strict=False)
    states = [b.reshape(state, (layer.batch, size)) for state, size in sizes]
    output = states[0].type.with_shape((*layer.steps_shape, layer.width))
    if not sums.size:
        return [Tensor(output, np.zeros(output.shape, output.dtype)), *states]
    sums = b.reshape(sums, (*layer.steps_shape, sums.shape[-1]))
    return b.add_many(op, [sums, weights, *states, *rest])


def _outputs(b: Builder, call: Call, run: Callable[[Layer], Sequence[Tensor]]) -> list[Tensor]:
    def zeros(shape: Shape) -> Tensor:
        return b.broadcast(Tensor.of(np.zeros(1, np.float32)), shape)

    results = arrange_outputs(call, run, lambda *parts: _join(b, parts, -1), zeros)
    # An integer result is stored as it is, whatever scale the output declares.
    return [b.retype(r, output.type) for r, output in zip(results, call.node.outputs, strict=True)]


def _float_arithmetic(layer: Layer, pattern: str) -> Arithmetic:
    return float_arithmetic(layer.call, layer.each(pattern))


@lowers(
    OperationCode.RNN,
    OperationCode.UNIDIRECTIONAL_SEQUENCE_RNN,
    OperationCode.BIDIRECTIONAL_SEQUENCE_RNN,
)
def _rnn(b: Builder, call: Call) -> list[Tensor]:
    def run(layer: Layer) -> Sequence[Tensor]:
        arithmetic = partial(_float_arithmetic, layer)
        activation = RecurrentActivation(call.activation)
        op = Rnn(arithmetic(_RECURRENT), layer.time_major, layer.reverse, activation)
        sums = _input_sums(b, layer, arithmetic)
        return _walk(b, layer, op, sums, _stack(b, layer.each(_RECURRENT)))

    return _outputs(b, call, run)


def _lstm_layer(
    b: Builder,
    layer: Layer,
    arithmetic: Callable[[str], Arithmetic],
    cell: FloatCell | FixedPointCell,
    projection: Arithmetic,
) -> Sequence[Tensor]:
    peepholes, norms = layer.each("cell_to_{}"), layer.each("{}_norm")
    return _walk(
        b,
        layer,
        Lstm(arithmetic(_RECURRENT), layer.time_major, layer.reverse, cell, projection),
        _input_sums(b, layer, arithmetic),
        _stack(b, layer.each(_RECURRENT)),
        _stack(b, list(map(b.real, peepholes)) if isinstance(cell, FloatCell) else peepholes),
        _stack(b, norms),
        _stack(b, layer.each("{}_bias") if norms else []),
        _stack(b, [layer["projection"]] if layer["projection"] else []),
        layer["projection_bias"] or ABSENT,
    )


@lowers(
    OperationCode.LSTM,
    OperationCode.UNIDIRECTIONAL_SEQUENCE_LSTM,
    OperationCode.BIDIRECTIONAL_SEQUENCE_LSTM,
)
def _lstm(b: Builder, call: Call) -> list[Tensor]:
    def run(layer: Layer) -> Sequence[Tensor]:
        projection = layer["projection"] and float_arithmetic(call, [layer["projection"]])
        arithmetic = partial(_float_arithmetic, layer)
        return _lstm_layer(b, layer, arithmetic, float_cell(call), projection)

    return _outputs(b, call, run)


@lowers(OperationCode.QUANTIZED_LSTM)
def _quantized_lstm(b: Builder, call: Call) -> list[Tensor]:
    def run(layer: Layer) -> Sequence[Tensor]:
        projection = call.projection and quantized_lstm.projection_arithmetic(call)
        arithmetic = partial(quantized_lstm.gate_arithmetic, layer)
        return _lstm_layer(b, layer, arithmetic, quantized_lstm.quantized_cell(layer), projection)

    return _outputs(b, call, run)


@lowers(OperationCode.QUANTIZED_16BIT_LSTM)
def _basic_lstm(b: Builder, call: Call) -> list[Tensor]:
    def run(layer: Layer) -> Sequence[Tensor]:
        sums = _gates(
            b,
            _join(b, [call.input, b.reshape(call.output_state, (layer.batch, layer.width))], 1),
            [_join(b, pair, 1) for pair in quantized_lstm.basic_weights(layer)],
            quantized_lstm.basic_arithmetic(call, b.source.input_bias.type.scale),
            _stack(b, layer.each("{}_bias")),
        )
        op = Lstm(None, True, False, quantized_lstm.basic_cell(call), None)
        return _walk(b, layer, op, sums, *[ABSENT] * 6)

    return _outputs(b, call, run)


@lowers(OperationCode.SVDF)
def _svdf(b: Builder, call: Call) -> Sequence[Tensor]:
    features = _gates(b, call.input, [call.feature_weights], svdf.feature_arithmetic(call))
    weights = b.real(call.time_weights) if call.input.type.is_float else call.time_weights
    return b.add_many(
        Svdf(svdf.finish(call), call.keeps_oldest),
        [features, weights, call.bias or ABSENT, call.state],
        [output.type for output in call.node.outputs],
    )

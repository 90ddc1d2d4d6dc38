"""Recurrent layers. Their state lives in the host's variable tensors."""

from collections.abc import Iterable
from types import EllipsisType

import numpy as np

from nnapi_shim._enums import FuseCode, OperandCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Argument, Builder, Omitted
from nnapi_shim.tflite.mapping.builtins.table import Activation, builtin
from nnapi_shim.tflite.model.graph import Node, Tensor
from nnapi_shim.tflite.model.refusals import Unsupported

_LIMITS = "a SIGN_BIT activation, 8-bit weights that are sparse or have several scales"
_LSTM_LIMITS = f"no activation, {_LIMITS}"
_AUX_LIMIT = "an auxiliary input of another depth"

# The positions of an LSTM's operands.
_MATRICES = (*range(1, 9), 16)
_FORGET_RECURRENT, _PEEPHOLES = 6, range(9, 12)
_STATES, _NORMS = (18, 19), range(20, 24)

_BASIC_KERNEL = 1
_BASIC_GATES = (0, 2, 1, 3)  # Where its matrix has the input, forget, cell and output gates.
_GATE_SCALE = 2.0**-12  # Of an integer LSTM's gates, unless they are normalised.
_INTERMEDIATES_8X8_TO_16 = 5


def _symmetric(tensor: Tensor, code: OperandCode | None = None) -> Tensor:
    """The host reads 8-bit weights as int8 without a zero point, whatever the file says."""
    if len(tensor.scales) != 1 or tensor.packed_bits or tensor.dtype.itemsize != 1:
        raise Unsupported(f"tensor {tensor.index} must have 8 bits and exactly one scale")
    if tensor.is_sparse:
        raise Unsupported("the host scales the products with sparse 8-bit weights in its own way")
    if tensor.dtype == np.int8 and not (tensor.zero_point or code):
        return tensor
    return tensor.with_value(tensor.value.view(np.int8), zero_points=(0,), code=code)


def _float_operands(node: Node, positions: Iterable[int]) -> list[Argument]:
    """Of a layer whose input is float, and whose weights may be 8-bit."""
    if not node.required(0).is_float:
        raise Unsupported("its input is not float")
    tensors = map(node.optional, positions)
    return [t if t is None or t.dtype.itemsize > 1 else _symmetric(t) for t in tensors]


def _activation(node: Node) -> Activation:
    activation = Activation(node.params.fused_activation_function)
    if activation == Activation.SIGN_BIT:
        raise Unsupported("its activation is SIGN_BIT")
    return activation


def _asymmetric(node: Node) -> list[Argument]:
    """Left out when it can be: only the extended form has this operand."""
    is_dynamic_range = any(tensor.dtype.itemsize == 1 for tensor in node.inputs)
    return [True] if is_dynamic_range and node.params.asymmetric_quantize_inputs else []


def _next_states(builder: Builder, node: Node, positions: Iterable[int]) -> list[Tensor]:
    return [builder.next_state(node.required(position)) for position in positions]


@builtin("RNN", limits=_LIMITS)
def rnn(builder: Builder, node: Node) -> None:
    operands = [*_float_operands(node, range(5)), _activation(node), *_asymmetric(node)]
    builder.emit(Op.RNN, operands, [*_next_states(builder, node, [4]), *node.outputs])


@builtin("UNIDIRECTIONAL_SEQUENCE_RNN", limits=_LIMITS)
def sequence_rnn(builder: Builder, node: Node) -> None:
    scalars = [_activation(node), int(node.params.time_major), *_asymmetric(node)]
    operands = [*_float_operands(node, range(5)), *scalars]
    results = [*node.outputs, *_next_states(builder, node, [4])]
    builder.emit(Op.UNIDIRECTIONAL_SEQUENCE_RNN, operands, results)


def _check_aux_input(builder: Builder, node: Node, position: int) -> None:
    aux = node.optional(position)
    if aux and aux.shape[-1:] != node.required(0).shape[-1:]:
        builder.host_differs(
            "the host misreads an auxiliary input that is not as deep as the input"
        )


@builtin(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    limits=f"{_LIMITS}, {_AUX_LIMIT}, dynamic range if time major or with a second input",
)
def bidirectional_rnn(builder: Builder, node: Node) -> None:
    _check_aux_input(builder, node, 9)
    if not node.required(1).is_float and (node.params.time_major or node.optional(9)):
        builder.host_differs(
            "the host's dynamic-range kernel errs if time major or with a second input"
        )
    flags = [node.params.time_major, node.params.merge_outputs, *_asymmetric(node)]
    operands = [*_float_operands(node, range(12)), _activation(node), *flags]
    results = [*node.outputs, *_next_states(builder, node, [4, 8])]
    builder.emit(Op.BIDIRECTIONAL_SEQUENCE_RNN, operands, results)


@builtin("SVDF", limits=_LIMITS)
def svdf(builder: Builder, node: Node) -> None:
    tensors: list[Argument]
    if node.required(0).is_float:
        tensors, activation = _float_operands(node, range(5)), _activation(node)
    elif node.params.fused_activation_function == Activation.RELU:
        # The host demands it, and then ignores it.
        bias = node.optional(3) or Omitted(OperandCode.TENSOR_INT32)
        weights = _symmetric(node.required(1)), node.required(2)
        tensors, activation = [node.required(0), *weights, bias, node.required(4)], Activation.NONE
    else:
        raise Unsupported("it is integer, and its activation is not RELU")
    keeps_oldest = True  # NNAPI's state is a step ahead of the host's.
    scalars = [node.params.rank, activation, keeps_oldest, node.params.asymmetric_quantize_inputs]
    results = [*_next_states(builder, node, [4]), *node.outputs]
    builder.emit(Op.SVDF, [*tensors, *scalars], results, extended=True)


def _lstm_scalars(builder: Builder, node: Node) -> list[Argument]:
    if _activation(node) == Activation.NONE:
        builder.host_differs("it has no activation, and the host then outputs a scratch buffer")
    return [_activation(node), node.params.cell_clip, node.params.proj_clip]


def _integer_lstm(builder: Builder, node: Node, *time_major: bool) -> None:
    """The host's integer kernel always uses tanh, whatever the options say."""
    if len(node.intermediates) != _INTERMEDIATES_8X8_TO_16:
        raise Unsupported(
            "of the integer forms only 8x8 to 16 is supported, with five intermediates"
        )
    units, width = node.required(_FORGET_RECURRENT).shape
    if units != width and any(map(node.optional, _PEEPHOLES)):
        builder.host_differs(
            "the host misreads integer peepholes if the projection changes the size"
        )

    def operand(position: int) -> Argument:
        tensor = node.optional(position)
        if position in _MATRICES:
            code = OperandCode.TENSOR_QUANT8_SYMM
            return _symmetric(tensor, code) if tensor else Omitted(code)
        is_int16 = position in _PEEPHOLES or position in _NORMS
        code = OperandCode.TENSOR_QUANT16_SYMM if is_int16 else OperandCode.TENSOR_INT32
        return tensor or Omitted(code)

    *gates, hidden = node.intermediates
    is_normalized = any(map(node.optional, _NORMS))
    scalars = [
        node.params.cell_clip,
        node.params.proj_clip,
        *(gate.scale if is_normalized else _GATE_SCALE for gate in gates),
        hidden.zero_point,
        hidden.scale,
        *time_major,
    ]
    results = [*_next_states(builder, node, _STATES), *node.outputs]
    builder.emit(Op.QUANTIZED_LSTM, [*map(operand, range(_NORMS.stop)), *scalars], results)


def _basic_lstm(builder: Builder, node: Node) -> None:
    """One matrix holds all the weights, and the new states are outputs too."""
    x, output_state, weights, bias, cell_state = map(node.required, range(5))
    output, cell, joined, sums = node.outputs
    units = weights.shape[0] // 4

    def per_gate(tensor: Tensor, columns: slice | EllipsisType = ...) -> list[Argument]:
        parts = np.split(tensor.value[:, columns], 4)
        return [tensor.with_value(parts[gate].copy()) for gate in _BASIC_GATES]

    if x.is_float:
        matrices = [*per_gate(weights, np.s_[:-units]), *per_gate(weights, np.s_[-units:])]
        tensors = [x, *matrices, *[None] * 3, *per_gate(bias), None, None, output_state, cell_state]
        unused = [builder.temporary(like, like.shape) for like in (sums, output)]
        builder.emit(Op.LSTM, [*tensors, Activation.TANH, 0.0, 0.0], [*unused, cell, output])
    else:  # Android's "recurrent" weights are in truth the first columns.
        matrices = [*per_gate(weights, np.s_[units:]), *per_gate(weights, np.s_[:units])]
        tensors = [x, *matrices, *per_gate(bias), cell_state, output_state]
        # In TFLite's dialect, halves round up.
        builder.emit(Op.QUANTIZED_16BIT_LSTM, tensors, [cell, output], dialect=True)
    for value, state in ((output, output_state), (cell, cell_state)):
        builder.emit(
            Op.RESHAPE, [value, np.array([-1, units], np.int32)], [builder.next_state(state)]
        )

    # The last two outputs are the host's scratch. Unless something reads them, this is dead code.
    builder.emit(Op.CONCATENATION, [x, output_state, 1], [joined])
    if x.is_float:
        builder.emit(Op.FULLY_CONNECTED, [joined, weights, bias, FuseCode.NONE], [sums])
    else:
        reals = [builder.temporary(np.float32, t.shape) for t in (joined, weights, sums)]
        builder.emit(Op.DEQUANTIZE, [joined], reals[:1])
        builder.emit(Op.DEQUANTIZE, [weights], reals[1:2])
        real_bias = (bias.value * bias.scale).astype(np.float32)
        builder.emit(Op.FULLY_CONNECTED, [*reals[:2], real_bias, FuseCode.NONE], reals[2:])
        builder.emit(Op.QUANTIZE, reals[2:], [sums])


@builtin("LSTM", limits=f"{_LSTM_LIMITS}, the integer form 8x8 to 8")
def lstm(builder: Builder, node: Node) -> None:
    if node.params.kernel_type == _BASIC_KERNEL:
        _basic_lstm(builder, node)
    elif not node.required(0).is_float:
        _integer_lstm(builder, node)
    else:
        asymmetric, x = _asymmetric(node), node.required(0)
        # Feature levels 1 and 2 lack the operands for normalisation.
        norms = _NORMS if asymmetric or any(map(node.optional, _NORMS)) else ()
        operands = [*_float_operands(node, range(_NORMS.start)), *_lstm_scalars(builder, node)]
        operands += [*_float_operands(node, norms), *asymmetric]
        gates = 4 if node.optional(1) else 3
        scratch = builder.temporary(x, (x.shape[0], gates * node.required(2).shape[0]))
        results = [scratch, *_next_states(builder, node, _STATES), *node.outputs]
        builder.emit(Op.LSTM, operands, results)


@builtin("UNIDIRECTIONAL_SEQUENCE_LSTM", limits=f"{_LSTM_LIMITS}, diagonal recurrent weights")
def sequence_lstm(builder: Builder, node: Node) -> None:
    if node.required(_FORGET_RECURRENT).rank == 1:
        raise Unsupported("its recurrent weights are diagonal")
    if not node.required(0).is_float:
        _integer_lstm(builder, node, node.params.time_major)
        return
    operands = [*_float_operands(node, range(_NORMS.start)), *_lstm_scalars(builder, node)]
    operands += [node.params.time_major, *_float_operands(node, _NORMS), *_asymmetric(node)]
    results = [*node.outputs, *_next_states(builder, node, _STATES)]
    builder.emit(Op.UNIDIRECTIONAL_SEQUENCE_LSTM, operands, results)


@builtin("BIDIRECTIONAL_SEQUENCE_LSTM", limits=f"{_LSTM_LIMITS}, {_AUX_LIMIT}")
def bidirectional_lstm(builder: Builder, node: Node) -> None:
    _check_aux_input(builder, node, 39)
    flags, no_norms = [node.params.merge_outputs, node.params.time_major], [None] * 8
    operands = [*_float_operands(node, range(48)), *_lstm_scalars(builder, node), *flags, *no_norms]
    results = [*node.outputs, *_next_states(builder, node, range(35, 39))]
    builder.emit(Op.BIDIRECTIONAL_SEQUENCE_LSTM, [*operands, *_asymmetric(node)], results)

"""The LSTMs that compute in fixed point, with an int16 cell state."""

import math
from functools import partial

import numpy as np

from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim.graph import Array, Shape, Tensor
from nnapi_shim.numerics import integer_gates
from nnapi_shim.numerics.integer_gates import Rescale, rescale_between, rescale_by
from nnapi_shim.numerics.recurrence import FixedPoint, FixedPointCell, LstmCell, multiply
from nnapi_shim.ops.defs.lstm import CLIPS, GATES, Parameters, per_gate
from nnapi_shim.ops.defs.recurrence import Layer, evaluate_layers, lstm_cell, output_shapes, walk
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    I32,
    S8,
    S8_SYMM,
    S16,
    U8,
    Slot,
    dialect,
    flag,
    parameter,
    trailing,
)
from nnapi_shim.ops.schema.table import Op

_CELL_BITS = range(7)  # The integer bits that a cell state may have.
_int16, _int32 = partial(Slot, types=S16), partial(Slot, types=I32)


def _cell_bits(call: Call) -> int:
    exponent = math.log2(call.cell_state.type.scale)
    bits = 15 + round(exponent)
    fits = abs(exponent - round(exponent)) < 1e-3 and bits in _CELL_BITS
    call.require(fits, "cell_state", "must have a scale of 2^n, for an n from -15 to -9")
    return bits


# QUANTIZED_LSTM, which is also TFLite's "8x8 to 16" kernel. Its extended form takes a sequence.


def _clip_bounds(clip: float, scale: float, dtype: str) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    with np.errstate(all="ignore"):
        bound = int(min(float(np.float32(clip) / np.float32(scale)), limits.max))
    return (-bound, bound) if bound else (limits.min, limits.max)


def _shift_right(bits: int) -> Rescale:
    """Rounds only once, because the multiplication is by exactly 1."""
    return Rescale(1, 2**30, bits)


def gate_arithmetic(layer: Layer, pattern: str) -> FixedPoint:
    """How the input's weights, or the recurrent ones, are multiplied."""
    x = layer.feeds.get(pattern, layer["output_state"]).type
    rescales = (
        rescale_between(weights.type.scale, x.scale, layer[f"{gate}_scale"])
        for gate, weights in zip(layer.gates, layer.each(pattern), strict=True)
    )
    return FixedPoint(tuple(rescales), x.zero_point)


def projection_arithmetic(call: Call) -> FixedPoint:
    state = call.output_state.type
    return FixedPoint(
        (rescale_between(call.projection.type.scale, call.hidden_scale, state.scale),),
        input_zero_point=-call.hidden_zero_point,
        zero_point=state.zero_point,
        bounds=_clip_bounds(call.projection_clip, call.output.type.scale, "int8"),
    )


def quantized_cell(layer: Layer) -> FixedPointCell:
    call, bits = layer.call, _cell_bits(layer.call)
    norm_scales = [np.float32(tensor.type.scale) for tensor in layer.each("{}_norm")]
    peepholes = (
        rescale_between(2.0 ** (bits - 15), weights.type.scale, layer[f"{gate}_scale"])
        for gate, weights in zip(layer.gates[1:], layer.each("cell_to_{}"), strict=False)
    )
    with np.errstate(all="ignore"):
        floors = tuple(int(np.clip(np.float32(10000) * scale, 1, 2**30)) for scale in norm_scales)
    return FixedPointCell(
        kept=_shift_right(15),
        added=_shift_right(15 + bits),
        hidden=rescale_between(2.0**-15, 2.0**-15, call.hidden_scale),
        # Android and TFLite both negate it on the way into a projection.
        hidden_zero_point=-call.hidden_zero_point if call.projection else call.hidden_zero_point,
        tanh_shift=0,
        tanh_bits=bits,
        bounds=_clip_bounds(call.cell_clip, call.cell_state.type.scale, "int16"),
        peepholes=tuple(peepholes),
        norms=tuple(rescale_by(float(scale), 12) for scale in norm_scales),
        variance_floors=floors,
    )


def _quantized_shapes(call: Call) -> list[Shape]:
    shapes = output_shapes(call)
    _cell_bits(call)
    for name in (*Layer(call).gates, "hidden"):
        scale = getattr(call, f"{name}_scale")
        call.require(0 < scale < math.inf, f"{name}_scale", "must be positive and finite")
    call.require(-128 <= call.hidden_zero_point <= 127, "hidden_zero_point", "must fit an int8")
    return shapes


def _run_quantized(layer: Layer) -> list[Array]:
    projection = layer.call.projection and projection_arithmetic(layer.call)
    step = lstm_cell(layer, quantized_cell(layer), projection).step
    return walk(layer, partial(gate_arithmetic, layer), step)


Op(
    code=OperationCode.QUANTIZED_LSTM,
    types=(S8,),
    inputs=(
        Slot("input"),
        *Parameters(partial(Slot, types=S8_SYMM), _int16, _int32).slots(),
        Slot("output_state"),
        _int16("cell_state"),
        *per_gate(_int16, "{}_norm", omittable=GATES),
        *(clip._replace(omittable=True, default=0.0) for clip in CLIPS),
        *(parameter(f"{gate}_scale", OperandCode.FLOAT32) for gate in GATES),
        parameter("hidden_zero_point"),
        parameter("hidden_scale", OperandCode.FLOAT32),
        trailing(flag("time_major"), extended_only=True),
    ),
    outputs=(Slot("next_output_state"), _int16("next_cell_state"), Slot("output")),
    shape=_quantized_shapes,
    reference=partial(evaluate_layers, run=_run_quantized),
)


# QUANTIZED_16BIT_LSTM, which is also TFLite's basic kernel. Every scale but the weights' is fixed.

_BASIC_SCALE, _BASIC_ZERO_POINT, _BASIC_CELL_BITS = 1 / 128, 128, 4


def basic_weights(layer: Layer) -> list[tuple[Tensor, Tensor]]:
    """The two halves of each gate's matrix, which multiplies the input and then the output state.

    Their names suggest the other order, but this is what Android computes and CTS expects.
    """
    return list(zip(layer.each("recurrent_to_{}"), layer.each("input_to_{}"), strict=True))


def basic_arithmetic(call: Call, bias_scale: float) -> FixedPoint:
    """For the input and the output state side by side, whose sum is rescaled as one."""
    to_gate = rescale_by(bias_scale * 2 ** (15 - integer_gates.GATE_BITS))
    to_gate = to_gate._replace(halves_up=call.halves_up)
    zero_points = call.input.type.zero_point, call.input_to_input.type.zero_point
    return FixedPoint((to_gate,) * len(GATES), *zero_points)


def basic_cell(call: Call) -> FixedPointCell:
    """Each product is rounded to 16 bits before it is shifted."""
    return FixedPointCell(
        kept=Rescale(0, 2**16, 0),
        added=Rescale(0, 2**16, _BASIC_CELL_BITS),
        hidden=Rescale(0, 2**16, 8),
        hidden_zero_point=call.input.type.zero_point,
        tanh_shift=_BASIC_CELL_BITS - integer_gates.GATE_BITS,
        tanh_bits=integer_gates.GATE_BITS,
    )


def _basic_shapes(call: Call) -> list[Shape]:
    shapes, layer, weights = output_shapes(call), Layer(call), call.input_to_input.type
    for tensors, scale, zero_point in (
        ([call.input, call.output_state], _BASIC_SCALE, _BASIC_ZERO_POINT),
        (layer.each("input_to_{}"), weights.scale, weights.zero_point),
        (layer.each("recurrent_to_{}"), weights.scale, weights.zero_point),
        (layer.each("{}_bias"), weights.scale * _BASIC_SCALE, 0),
    ):
        for tensor in tensors:
            fits = math.isclose(tensor.type.scale, scale, rel_tol=1e-6)
            fits &= tensor.type.zero_point == zero_point
            call.require(fits, tensor, f"must have the scale {scale:g} and zero point {zero_point}")
    call.require(_cell_bits(call) == _BASIC_CELL_BITS, "cell_state", "must have the scale 2^-11")
    return shapes


def _run_basic(layer: Layer) -> list[Array]:
    call = layer.call
    weights = np.stack([np.hstack([a.array, b.array]) for a, b in basic_weights(layer)])
    x = np.hstack([call.input.array, call.output_state.array.reshape(layer.batch, -1)])
    bias = layer.stacked("{}_bias")
    sums = multiply(x, weights, basic_arithmetic(call, call.input_bias.type.scale), bias)
    state = call.cell_state.array.reshape(layer.batch, -1).astype(np.int64)
    output, state = LstmCell(basic_cell(call), call.input.dtype).step(sums, state)
    return [output, output, state]


Op(
    code=OperationCode.QUANTIZED_16BIT_LSTM,
    types=(U8,),
    inputs=(
        Slot("input"),
        *per_gate(Slot, "input_to_{}", omittable=()),
        *per_gate(Slot, "recurrent_to_{}", omittable=()),
        *per_gate(_int32, "{}_bias", omittable=()),
        _int16("cell_state"),
        Slot("output_state"),
        dialect("halves_up"),  # How the matrix product rounds.
    ),
    outputs=(_int16("next_cell_state"), Slot("output")),
    shape=_basic_shapes,
    reference=partial(evaluate_layers, run=_run_basic),
)

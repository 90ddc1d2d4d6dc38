"""SVDF: a dense layer over a window of time, factored into filters over features and over time.

The extended form also takes int8 weights, and computes in fixed point if the input is int8 too.
"""

from collections.abc import Callable

import numpy as np

from nnapi_shim._enums import OperandCode, OperationCode, RecurrentActivation
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics import integer_gates
from nnapi_shim.numerics.integer_gates import Rescale
from nnapi_shim.numerics.quantization import real
from nnapi_shim.numerics.recurrence import Arithmetic, FixedPoint, finish_svdf, multiply, remember
from nnapi_shim.ops.defs.recurrence import (
    OPTIONAL_ACTIVATION,
    dynamic_range_weights,
    float_arithmetic,
    require_matrix,
    require_shape,
    require_symmetric,
)
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import F32, FLOATS, I32, S8, S16, Slot, flag, parameter, trailing
from nnapi_shim.ops.schema.table import Op


def _in_fixed_point(code: OperandCode) -> Callable[[OperandCode], OperandCode]:
    return lambda lead: code if lead == S8 else lead


def feature_arithmetic(call: Call) -> Arithmetic:
    x, weights = call.input.type, call.feature_weights
    if x.is_float:
        return float_arithmetic(call, [weights])
    to_state = integer_gates.rescale_between(x.scale, weights.type.scale, call.state.type.scale)
    return FixedPoint((to_state,), x.zero_point)


def finish(call: Call) -> RecurrentActivation | Rescale:
    """What turns a unit's sum into its output."""
    if call.input.type.is_float:
        return RecurrentActivation(call.activation)
    scales = (tensor.type.scale for tensor in (call.state, call.time_weights, call.output))
    return integer_gates.rescale_between(*scales)


def _shapes(call: Call) -> list[Shape]:
    for weights in (call.feature_weights, call.time_weights):
        require_matrix(call, weights)
        require_symmetric(call, weights)
    call.require(call.input.rank == 2, "input", "must have rank 2")
    batch, depth = call.input.shape
    filters, memory = call.time_weights.shape
    call.require(filters % call.rank == 0, "rank", f"must divide the {filters} filters")
    require_shape(call, "feature_weights", (filters, depth))
    require_shape(call, "state", (batch, filters * memory))
    if call.bias:
        require_shape(call, "bias", (filters // call.rank,))
    is_plain = call.activation == RecurrentActivation.NONE
    call.require(call.input.type.is_float or is_plain, "activation", "must be 0 in fixed point")
    return [call.state.shape, (batch, filters // call.rank)]


def _svdf(call: Call) -> list[Array]:
    filters = call.feature_weights.array[np.newaxis]
    features = multiply(call.input.array, filters, feature_arithmetic(call))[:, 0]
    window, state = remember(call.state.array, features, call.keeps_oldest)
    weights = real(call.time_weights) if call.input.type.is_float else call.time_weights.array
    bias = call.bias.array if call.bias else 0
    return [state, finish_svdf(window * weights, bias, finish(call), call.output.type)]


Op(
    code=OperationCode.SVDF,
    types=FLOATS,
    extended_types=(S8,),
    inputs=(
        Slot("input"),
        dynamic_range_weights("feature_weights"),
        Slot("time_weights", _in_fixed_point(S16), lambda lead: S8 if lead == F32 else ()),
        Slot("bias", _in_fixed_point(I32), omittable=True),
        Slot("state", _in_fixed_point(S16)),
        parameter("rank", minimum=1),
        OPTIONAL_ACTIVATION,
        trailing(flag("keeps_oldest"), flag("asymmetric"), extended_only=True),
    ),
    outputs=(Slot("next_state", _in_fixed_point(S16)), Slot("output")),
    shape=_shapes,
    reference=_svdf,
)

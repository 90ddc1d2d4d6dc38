"""Softmax, and the other operations that scale an element by its neighbours."""

import numpy as np

from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim.graph import Array, Element, Shape
from nnapi_shim.numerics import quantized_softmax, reductions
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.defs.reduction import shape_with_axis, single_axis
from nnapi_shim.ops.defs.windows import image_shape, spatial_axes
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    FLOATS,
    NCHW,
    QUANT8,
    S16,
    Slot,
    float_scalar,
    parameter,
    trailing,
)
from nnapi_shim.ops.schema.table import Op

_MIN_NORM = 1e-6

_INPUT = Slot("input", max_rank=4)
_BETA = parameter("beta", float_scalar)
_LAST_AXIS = trailing(parameter("axis"))


def _log_softmax(call: Call) -> Array:
    return reductions.log_softmax(real(call.input) * call.beta, single_axis(call))


def _softmax(call: Call) -> Array:
    x = call.input
    if x.element is Element.INT16:
        return quantized_softmax.softmax(x.array, x.type.scale, call.beta, single_axis(call))
    return np.asarray(np.exp(_log_softmax(call)))


def _softmax_shape(call: Call) -> Shape:
    call.require(0 < call.beta < np.inf, "beta", "must be positive")
    if call.input.element is Element.INT16:
        call.require(call.output.type.scale == 2**-15, "output", "must have a scale of 1 / 32768")
    return shape_with_axis(call)


def _finer_type(lead: OperandCode) -> tuple[OperandCode, ...]:
    return (S16,) if lead in QUANT8 else ()


Op(
    code=OperationCode.SOFTMAX,
    types=FLOATS + QUANT8,
    extended_types=(S16,),
    inputs=(_INPUT, _BETA, _LAST_AXIS),
    outputs=(Slot("output", extended_types=_finer_type),),
    shape=_softmax_shape,
    reference=_softmax,
)

Op(
    code=OperationCode.LOG_SOFTMAX,
    types=FLOATS,
    extended_types=QUANT8,
    inputs=(Slot("input"), _BETA, parameter("axis")),
    shape=shape_with_axis,
    reference=_log_softmax,
)


def min_norm(call: Call) -> float:
    """The floor of L2_NORMALIZATION's divisor. If quantised, it replaces only a norm of 0."""
    return float(call.input.type.scale or _MIN_NORM)


def _l2_normalization(call: Call) -> Array:
    x = real(call.input)
    norm = np.sqrt(np.square(x).sum(single_axis(call), keepdims=True))
    return np.asarray(x / np.maximum(norm, min_norm(call)))


Op(
    code=OperationCode.L2_NORMALIZATION,
    types=FLOATS + QUANT8,
    inputs=(_INPUT, _LAST_AXIS),
    shape=shape_with_axis,
    reference=_l2_normalization,
)


def _local_response_normalization(call: Call) -> Array:
    x = real(call.input)
    sums = reductions.window_sum(np.square(x), single_axis(call), call.radius)
    return np.asarray(x * (call.bias + call.alpha * sums) ** -call.beta)


Op(
    code=OperationCode.LOCAL_RESPONSE_NORMALIZATION,
    types=FLOATS,
    inputs=(
        _INPUT,
        parameter("radius", minimum=0),
        parameter("bias", float_scalar),
        parameter("alpha", float_scalar),
        _BETA,
        _LAST_AXIS,
    ),
    shape=shape_with_axis,
    reference=_local_response_normalization,
)


def _instance_shape(call: Call) -> Shape:
    image_shape(call)
    shape: Shape = call.input.shape
    return shape


def _instance_normalization(call: Call) -> Array:
    x, axes = real(call.input), spatial_axes(call)
    deviations = x - x.mean(axes, keepdims=True)
    variance = np.square(deviations).mean(axes, keepdims=True)
    return np.asarray(deviations * call.gamma / np.sqrt(variance + call.epsilon) + call.beta)


Op(
    code=OperationCode.INSTANCE_NORMALIZATION,
    types=FLOATS,
    inputs=(
        Slot("input"),
        parameter("gamma", float_scalar),
        _BETA,
        parameter("epsilon", float_scalar),
        NCHW,
    ),
    shape=_instance_shape,
    reference=_instance_normalization,
)

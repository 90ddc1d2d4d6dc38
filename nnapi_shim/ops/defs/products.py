"""What convolutions and dense layers share: their operand types and their arithmetic.

Besides NNAPI's types, the extended forms take int8 filters with float32 activations (dynamic range)
and with int16 ones. Of dynamic-range operations only a dense layer quantises its activations.
"""

from collections.abc import Callable

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim.graph import Array, PerBlock, Tensor
from nnapi_shim.numerics import quantization
from nnapi_shim.numerics.clamp import ACTIVATION_CLAMPS
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.operand_types import code_of
from nnapi_shim.ops.schema.slots import (
    F32,
    I32,
    I64,
    QUANT8,
    S8,
    S8_CHANNEL,
    S8_SYMM,
    S16,
    Codes,
    Slot,
)

# TFLite lets a bias's scale stray this many output units from the product of the other two.
_BIAS_SCALE_TOLERANCE = 0.02


def filter_types(lead: OperandCode) -> Codes:
    return (lead, S8_CHANNEL) if lead in QUANT8 else lead


def extended_filter_types(lead: OperandCode) -> Codes:
    return (S8, S8_SYMM, S8_CHANNEL) if lead in (F32, S8, S16) else filter_types(lead)


def _bias_types(lead: OperandCode) -> Codes:
    if lead == S16:
        return (I32, I64)
    return I32 if lead in QUANT8 else lead


BIAS = Slot("bias", _bias_types, extended_omittable=True)


def is_dynamic_range(activations: Tensor, weights: Tensor) -> bool:
    return activations.type.is_float and weights.type.is_quantized


def check_channel_axis(call: Call, axis: int) -> None:
    image, weights = (tensor.type for tensor in call.node.inputs[:2])
    if isinstance(weights.quantization, PerBlock):
        call.require(image.is_float, "filter", "may have blocks only beside a float input")
    channels = weights.per_axis
    call.require(channels is None or channels.axis == axis, "filter", f"must be scaled on {axis=}")


def check_bias(call: Call, outputs: int) -> None:
    if call.bias is None:
        return
    call.require(call.bias.shape == (outputs,), "bias", f"must have the shape [{outputs}]")
    if code_of(call.filter) in QUANT8 and not call.extended:
        product = call.input.type.scale * call.filter.type.scale
        error = abs(call.bias.type.scale - product) / call.output.type.scale
        call.require(error <= _BIAS_SCALE_TOLERANCE, "bias", f"must have the scale {product:g}")


def units(tensor: Tensor) -> Array:
    """Stored values less the zero point, as float64: exact in sums, and fast in BLAS."""
    return tensor.array.astype(np.float64) - tensor.type.zero_point


def factors(activations: Tensor, weights: Tensor) -> tuple[Array, Array]:
    """Real numbers if the activations are floats, and otherwise quantised units."""
    as_factor = quantization.real if is_dynamic_range(activations, weights) else units
    return units(activations), as_factor(weights)


def multiply(call: Call, contract: Callable[[Array, Array], Array]) -> Array:
    """`contract(input, filter)`, channels last, with the call's bias and activation applied."""
    return finish(call, contract(*factors(call.input, call.filter)))


def finish(call: Call, sums: Array) -> Array:
    if call.bias is not None:
        sums += call.bias.array
    types = call.input.type, call.filter.type, call.output.type
    return quantization.finish_product(sums, *types, ACTIVATION_CLAMPS[call.activation])

"""What convolutions and dense layers share: their operand types and their arithmetic."""

from collections.abc import Callable

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim.graph import Array, Tensor
from nnapi_shim.ops import quantization
from nnapi_shim.ops.call import Call
from nnapi_shim.ops.slots import I32, QUANT8, S8_CHANNEL, Codes, Slot

# TFLite lets a bias's scale stray this many output steps from the product of the other two.
_BIAS_SCALE_TOLERANCE = 0.02


def filter_types(lead: OperandCode) -> Codes:
    return (lead, S8_CHANNEL) if lead in QUANT8 else lead


def _bias_types(lead: OperandCode) -> Codes:
    return I32 if lead in QUANT8 else lead


BIAS = Slot("bias", _bias_types, wide_omittable=True)


def check_channel_axis(call: Call, axis: int) -> None:
    channels = call.operand("filter").type.channels  # type: ignore[union-attr]
    call.require(channels is None or channels.axis == axis, "filter", f"must be scaled on {axis=}")


def check_bias(call: Call, outputs: int) -> None:
    if call.bias is None:
        return
    call.require(call.bias.shape == (outputs,), "bias", f"must have the shape [{outputs}]")
    if call.filter.code in QUANT8 and not call.wide:
        product = call.input.type.scale * call.filter.type.scale
        error = abs(call.bias.type.scale - product) / call.output.type.scale
        call.require(error <= _BIAS_SCALE_TOLERANCE, "bias", f"must have the scale {product:g}")


def steps(tensor: Tensor) -> Array:
    """Stored values less the zero point, as float64: exact in sums, and fast in BLAS."""
    return tensor.array.astype(np.float64) - tensor.type.zero_point


def multiply(call: Call, contract: Callable[[Array, Array], Array]) -> Array:
    """`contract(input, filter)`, channels last, with the call's bias and activation applied."""
    sums = contract(steps(call.input), steps(call.filter))
    if call.bias is not None:
        sums += call.bias.array
    clamp = quantization.ACTIVATION_CLAMPS[call.activation]
    if not call.output.type.is_quantized:
        return np.clip(sums, *clamp)
    output = call.output.type
    multipliers = quantization.accumulator_scales(call.input.type, call.filter.type, output)
    return quantization.requantize(sums, multipliers, output, clamp)

"""TFLite's convolutions over volumes, [batch, depth, height, width, channels]."""

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.windows import correlate, scatter
from nnapi_shim.ops.defs import convolution, products, windows
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import ACTIVATION, F32, I32, Slot, parameter
from nnapi_shim.ops.schema.table import Op
from nnapi_shim.primitives import Window

_AXES = ("depth", "height", "width")
_SPACINGS = [f"{kind}_{axis}" for kind in ("stride", "dilation") for axis in _AXES]
_MAX_SPACING = 64  # Lowering stores the zeros that a stride or a dilation skips.
_TENSORS = (Slot("input", rank=5), Slot("filter", rank=5), products.BIAS)
_PARAMETERS = (
    windows.PADDING_SCHEME,
    *(parameter(name, minimum=1) for name in _SPACINGS),
    ACTIVATION,
)
# Permutations of the filters' layouts: [D, H, W, in, out] and if transposed [D, H, W, out, in].
OUTPUTS_FIRST = (4, 0, 1, 2, 3)
OUTPUTS_FIRST_TRANSPOSED = (3, 0, 1, 2, 4)


def _check_spacings(call: Call) -> None:
    """Checks those that are constant, so that the limit is reported before shapes are known."""
    for name in _SPACINGS:
        call.require((getattr(call, name) or 1) <= _MAX_SPACING, name, f"is over {_MAX_SPACING}")


def _unpadded(call: Call) -> list[Window]:
    _check_spacings(call)
    return [
        Window(size, getattr(call, f"stride_{axis}"), getattr(call, f"dilation_{axis}"))
        for size, axis in zip(call.filter.shape, _AXES, strict=False)
    ]


def forward_windows(call: Call) -> list[Window]:
    pairs = zip(_unpadded(call), call.input.shape[1:4], strict=True)
    return [windows.padded(window, size, call.padding) for window, size in pairs]


def transposed_windows(call: Call) -> list[Window]:
    triples = zip(_unpadded(call), call.input.shape[1:4], call.output_shape[1:4], strict=True)
    return [convolution.reaching(*triple, call.padding) for triple in triples]


def _check_channels(call: Call, inputs: int, outputs: int) -> None:
    call.require(call.filter.size, "filter", "may not be empty")
    call.require(call.input.shape[4] == inputs, "input", f"must have {inputs} channels")
    products.check_bias(call, outputs)


def _forward_shape(call: Call) -> Shape:
    *_, inputs, outputs = call.filter.shape
    _check_channels(call, inputs, outputs)
    sizes = windows.output_sizes(call, call.input.shape[1:4], forward_windows(call))
    return (call.input.shape[0], *sizes, outputs)


def _forward(call: Call) -> Array:
    weights = products.units(call.filter).transpose(OUTPUTS_FIRST)
    sums = correlate(products.units(call.input), weights, forward_windows(call))
    return products.finish(call, sums)


def _transposed_shape(call: Call) -> Shape:
    *_, outputs, inputs = call.filter.shape
    _check_channels(call, inputs, outputs)
    call.require(np.shape(call.output_shape) == (5,), "output_shape", "must have 5 elements")
    *target, channels = call.output_shape
    call.require(channels == outputs, "output_shape", f"must have {outputs} channels")
    convolution.check_transposes(call, _unpadded(call), call.input.shape[:4], tuple(target))
    return tuple(call.output_shape)


def _transposed(call: Call) -> Array:
    weights = products.units(call.filter).transpose(OUTPUTS_FIRST_TRANSPOSED)
    sums = scatter(products.units(call.input), weights, transposed_windows(call))
    return products.finish(call, sums)


Op(
    code=OperationCode.CONV_3D,
    types=(F32,),
    inputs=(*_TENSORS, *_PARAMETERS),
    check=_check_spacings,
    shape=_forward_shape,
    reference=_forward,
)

Op(
    code=OperationCode.CONV_3D_TRANSPOSE,
    types=(F32,),
    inputs=(*_TENSORS, parameter("output_shape", I32, minimum=1), *_PARAMETERS),
    check=_check_spacings,
    shape=_transposed_shape,
    reference=_transposed,
)

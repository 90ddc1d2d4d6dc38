"""Convolutions."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nnapi_shim._enums import OperationCode, PaddingCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.windows import correlate, correlate_depthwise, scatter, transposed_size
from nnapi_shim.ops.defs import products, windows
from nnapi_shim.ops.defs.products import BIAS
from nnapi_shim.ops.defs.windows import EXPLICIT_PADDING, PADDING, PADDING_SCHEME, STRIDES
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    ACTIVATION,
    FLOATS,
    I32,
    NCHW,
    QUANT8,
    S16,
    Slot,
    dialect,
    one_of,
    parameter,
    trailing,
)
from nnapi_shim.ops.schema.table import Op
from nnapi_shim.primitives import Window

_FILTER = Slot("filter", products.filter_types, products.extended_filter_types)
_TENSORS = (Slot("input"), _FILTER, BIAS)
_DILATIONS = tuple(
    parameter(f"dilation_{axis}", default=1, minimum=1) for axis in ("width", "height")
)
# With explicit padding, the columns and rows that a transposed convolution adds at the end.
_OUTPUT_PADDING = tuple(
    parameter(f"output_padding_{axis}", default=0, minimum=0) for axis in ("width", "height")
)


def filter_windows(call: Call) -> list[Window]:
    dilation = (call.dilation_height, call.dilation_width)
    return windows.windows(call, call.filter.shape[1:3], dilation)


def group_count(call: Call) -> int:
    """The extended CONV_2D is grouped, as in TFLite, if its filter is shallower than its input."""
    return int(windows.image_shape(call)[3] // call.filter.shape[3])


def _check_filter(call: Call) -> None:
    call.require(call.filter.rank == 4, "filter", "must have rank 4")
    call.require(call.filter.size, "filter", "may not be empty")


def _output_shape(call: Call, outputs: int) -> Shape:
    products.check_bias(call, outputs)
    batch, height, width, _ = windows.image_shape(call)
    sizes = windows.output_sizes(call, (height, width), filter_windows(call))
    return windows.shape_in_layout(call, (batch, *sizes, outputs))


def _conv_shape(call: Call, groups: int | None = None) -> Shape:
    _check_filter(call)
    if groups is None:
        groups = max(group_count(call), 1) if call.extended else 1
    outputs, _, _, depth = call.filter.shape
    channels = windows.image_shape(call)[3]
    call.require(channels == depth * groups, "input", f"must have {depth * groups} channels")
    call.require(outputs % groups == 0, "filter", f"cannot be split into {groups} groups")
    return _output_shape(call, outputs)


def _conv(call: Call) -> Array:
    def contract(image: Array, weights: Array) -> Array:
        return correlate(windows.as_nhwc(call, image), weights, filter_windows(call))

    return windows.in_layout(call, products.multiply(call, contract))


Op(
    code=OperationCode.CONV_2D,
    types=FLOATS + QUANT8,
    extended_types=(S16,),
    inputs=(
        Slot("input", rank=4),
        _FILTER._replace(rank=4),
        BIAS,
        PADDING,
        *STRIDES,
        ACTIVATION,
        trailing(NCHW),
        trailing(*_DILATIONS),
    ),
    check=partial(products.check_channel_axis, axis=0),
    shape=_conv_shape,
    reference=_conv,
)

Op(
    code=OperationCode.GROUPED_CONV_2D,
    types=FLOATS + QUANT8,
    extended_types=(S16,),
    inputs=(
        *_TENSORS,
        PADDING,
        *STRIDES,
        parameter("groups", minimum=1),
        ACTIVATION,
        NCHW,
        trailing(*_DILATIONS, extended_only=True),
    ),
    check=partial(products.check_channel_axis, axis=0),
    shape=lambda call: _conv_shape(call, call.groups),
    reference=_conv,
)


def _depthwise_shape(call: Call) -> Shape:
    _check_filter(call)
    one, _, _, outputs = call.filter.shape
    channels = windows.image_shape(call)[3]
    call.require(one == 1, "filter", "must have a first size of 1")
    # TFLite ignores the multiplier, which some converters leave at 0.
    multiplier = outputs // max(channels, 1) if call.extended else call.multiplier
    fits = outputs == channels * multiplier
    call.require(fits, "filter", f"must have {multiplier} outputs for each of {channels} channels")
    return _output_shape(call, outputs)


def _depthwise(call: Call) -> Array:
    def contract(image: Array, weights: Array) -> Array:
        return correlate_depthwise(windows.as_nhwc(call, image), weights, filter_windows(call))

    return windows.in_layout(call, products.multiply(call, contract))


Op(
    code=OperationCode.DEPTHWISE_CONV_2D,
    types=FLOATS + QUANT8,
    extended_types=(S16,),
    inputs=(
        *_TENSORS,
        PADDING,
        *STRIDES,
        parameter("multiplier"),
        ACTIVATION,
        trailing(NCHW),
        trailing(*_DILATIONS),
    ),
    check=partial(products.check_channel_axis, axis=3),
    shape=_depthwise_shape,
    reference=_depthwise,
)


def reaching(window: Window, input_size: int, output_size: int, scheme: int) -> Window:
    """A transposed convolution's window that gives `output_size`.

    `before` is the padding of the convolution that it transposes. `after` is what must be cut from
    the end, and is negative when the last outputs lie beyond every input's reach.
    """
    before = windows.padded(window, output_size, scheme).before
    full_size = (input_size - 1) * window.stride + window.span
    return window._replace(before=before, after=full_size - before - output_size)


def check_transposes(call: Call, over: Sequence[Window], source: Shape, target: Shape) -> None:
    """As in TFLite, convolving `target` must give `source`. Both are [N, ...] without channels."""
    pairs = zip(over, target[1:], strict=True)
    sizes = [windows.padded(w, size, call.padding).output_size(size) for w, size in pairs]
    fits = (target[0], *sizes) == source and min(sizes) > 0
    call.require(fits, "output_shape", "is not a shape whose convolution is the input's")


def transposed_windows(call: Call) -> list[Window]:
    over = windows.windows(call, call.filter.shape[1:3])
    if call.padding is None:
        pairs = zip(over, (call.output_padding_height, call.output_padding_width), strict=True)
        return [window._replace(after=window.after - extra) for window, extra in pairs]
    call.require(np.shape(call.output_shape) == (4,), "output_shape", "must have 4 elements")
    over = [window._replace(before=0, after=0) for window in over]
    batch, *sizes, _ = windows.image_shape(call)
    targets = call.output_shape[2:] if call.nchw else call.output_shape[1:3]
    if call.keeps_output_shape:
        check_transposes(call, over, (batch, *sizes), (call.output_shape[0], *targets))
    fitted = []
    for window, size, target in zip(over, sizes, targets, strict=True):
        # Android recomputes the size from the input, as the nearest with no partial stride.
        if not call.keeps_output_shape and call.padding == PaddingCode.VALID:
            target = transposed_size(window, size)
        elif not call.keeps_output_shape:
            target += (size - -(-target // window.stride)) * window.stride
        fitted.append(reaching(window, size, target, call.padding))
    return fitted


def _transposed_shape(call: Call) -> Shape:
    _check_filter(call)
    batch, height, width, channels = windows.image_shape(call)
    outputs, _, _, depth = call.filter.shape
    call.require(channels == depth, "input", f"must have {depth} channels")
    products.check_bias(call, outputs)
    sizes = list(map(transposed_size, transposed_windows(call), (height, width)))
    call.require(min(height, width, *sizes) > 0, "input", "gives an empty image")
    return windows.shape_in_layout(call, (batch, *sizes, outputs))


def _transposed(call: Call) -> Array:
    def contract(image: Array, weights: Array) -> Array:
        return scatter(windows.as_nhwc(call, image), weights, transposed_windows(call))

    return windows.in_layout(call, products.multiply(call, contract))


Op(
    code=OperationCode.TRANSPOSE_CONV_2D,
    types=FLOATS + QUANT8,
    extended_types=(S16,),
    inputs=(
        *_TENSORS,
        one_of([parameter("output_shape", I32), PADDING_SCHEME], EXPLICIT_PADDING),
        *STRIDES,
        ACTIVATION,
        NCHW,
        trailing(*_OUTPUT_PADDING, extended_only=True),
        dialect("keeps_output_shape"),
    ),
    check=partial(products.check_channel_axis, axis=0),
    shape=_transposed_shape,
    reference=_transposed,
)

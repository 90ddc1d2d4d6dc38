"""What convolution and pooling share: padding, strides, layout and the sliding window."""

from collections.abc import Sequence

from nnapi_shim._enums import PaddingCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import one_of, parameter
from nnapi_shim.primitives import Window

EXPLICIT_PADDING = tuple(
    parameter(f"pad_{side}", minimum=0) for side in ("left", "right", "top", "bottom")
)
PADDING_SCHEME = parameter("padding", choices=tuple(PaddingCode))
PADDING = one_of([PADDING_SCHEME], EXPLICIT_PADDING)
STRIDES = (parameter("stride_width", minimum=1), parameter("stride_height", minimum=1))

TO_NHWC = (0, 2, 3, 1)
TO_NCHW = (0, 3, 1, 2)


def image_shape(call: Call) -> Shape:
    """The shape of `call.input` as NHWC."""
    shape: Shape = call.input.shape
    call.require(len(shape) == 4, "input", "must have rank 4")
    return tuple(shape[axis] for axis in TO_NHWC) if call.nchw else shape


def shape_in_layout(call: Call, nhwc: Shape) -> Shape:
    return tuple(nhwc[axis] for axis in TO_NCHW) if call.nchw else nhwc


def as_nhwc(call: Call, image: Array) -> Array:
    return image.transpose(TO_NHWC) if call.nchw else image


def spatial_axes(call: Call) -> tuple[int, int]:
    return (2, 3) if call.nchw else (1, 2)


def in_layout(call: Call, nhwc: Array) -> Array:
    return nhwc.transpose(TO_NCHW) if call.nchw else nhwc


def padded(window: Window, input_size: int, scheme: int) -> Window:
    """The window with the padding that a PaddingCode stands for. An odd pixel goes at the end."""
    if scheme == PaddingCode.VALID:
        return window
    strides = -(-input_size // window.stride) - 1
    total = max(strides * window.stride + window.span - input_size, 0)
    return Window(window.size, window.stride, window.dilation, total // 2, total - total // 2)


def windows(call: Call, size: Sequence[int], dilation: Sequence[int] = (1, 1)) -> list[Window]:
    """The windows over rows and columns of a call with the slots PADDING and STRIDES."""
    rows = Window(size[0], call.stride_height, dilation[0])
    columns = Window(size[1], call.stride_width, dilation[1])
    if call.padding is None:
        return [
            rows._replace(before=call.pad_top, after=call.pad_bottom),
            columns._replace(before=call.pad_left, after=call.pad_right),
        ]
    _, height, width, _ = image_shape(call)
    return [padded(rows, height, call.padding), padded(columns, width, call.padding)]


def output_sizes(call: Call, sizes: Shape, over: Sequence[Window]) -> Shape:
    """The spatial sizes of the result. In the extended form they may be 0."""
    result = tuple(window.output_size(size) for window, size in zip(over, sizes, strict=True))
    if call.extended and min(result) <= 0:
        return tuple(max(size, 0) for size in result)
    call.require(all(sizes), "input", "may be empty only in its batch")
    call.require(min(result) > 0, "input", "is smaller than the window, padding included")
    return result

"""Pooling."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nnapi_shim._enums import OperationCode, PaddingCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.clamp import ACTIVATION_CLAMPS
from nnapi_shim.numerics.quantization import round_half_away, stored_bounds
from nnapi_shim.numerics.windows import average_pool, l2_pool, max_pool
from nnapi_shim.ops.defs import windows
from nnapi_shim.ops.defs.stored import mover
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.operand_types import code_of
from nnapi_shim.ops.schema.slots import (
    ACTIVATION,
    FLOATS,
    NCHW,
    QUANT8,
    S16,
    Slot,
    dialect,
    parameter,
    trailing,
)
from nnapi_shim.primitives import Window

# The sum of this many 8-bit values fits in an int32.
_MAX_AVERAGED = 1 << 23


def overhang(call: Call) -> Shape:
    """The rows and columns by which a window without padding is larger than the image.

    With `overhangs`, the pools and types that XNNPACK runs behave as in it: they pool the whole
    image, and divide an average by the window's full area.
    """
    code, x = call.node.op.code, call.input.type
    is_taken = (x.is_float and code != OperationCode.L2_POOL_2D) or (
        x.element.bits == 8 and code == OperationCode.MAX_POOL_2D
    )
    if not (call.overhangs and call.padding == PaddingCode.VALID and is_taken):
        return (0, 0)
    _, height, width, _ = windows.image_shape(call)
    pairs = ((call.window_height, height), (call.window_width, width))
    return tuple(window - size if 0 < size < window else 0 for window, size in pairs)


def pool_windows(call: Call) -> list[Window]:
    over = windows.windows(call, (call.window_height, call.window_width))
    return [w._replace(after=w.after + n) for w, n in zip(over, overhang(call), strict=True)]


def _shape(call: Call) -> Shape:
    batch, height, width, channels = windows.image_shape(call)
    rows, columns = over = pool_windows(call)
    for window, name in zip(over, ("window_height", "window_width"), strict=True):
        call.require(
            window.size > max(window.before, window.after), name, "must exceed the padding"
        )
    if call.node.op.code == OperationCode.AVERAGE_POOL_2D and code_of(call.input) in QUANT8:
        area = min(rows.size, height) * min(columns.size, width)
        call.require(area <= _MAX_AVERAGED, "input", f"has windows of over {_MAX_AVERAGED} pixels")
    sizes = windows.output_sizes(call, (height, width), over)
    return windows.shape_in_layout(call, (batch, *sizes, channels))


def _pool(call: Call, pool: Callable[[Array, list[Window]], Array]) -> Array:
    image = windows.as_nhwc(call, call.input.array).astype(np.float64)
    over = pool_windows(call)
    if pool is average_pool and any(zeros := overhang(call)):
        image = np.pad(image, [(0, count) for count in (0, *zeros, 0)])
        over = [window._replace(after=0) for window in over]
    pooled = windows.in_layout(call, pool(image, over))
    clamp, output = ACTIVATION_CLAMPS[call.activation], call.output.type
    if output.is_quantized:
        return np.clip(round_half_away(pooled), *stored_bounds(clamp, output)).astype(output.dtype)
    return np.asarray(np.clip(pooled, *clamp))


for _code, _function, _types, _extended_types in (
    (OperationCode.AVERAGE_POOL_2D, average_pool, FLOATS + QUANT8, (S16,)),
    (OperationCode.MAX_POOL_2D, max_pool, FLOATS + QUANT8, (S16,)),
    (OperationCode.L2_POOL_2D, l2_pool, FLOATS, ()),
):
    mover(
        code=_code,
        types=_types,
        extended_types=_extended_types,
        inputs=(
            Slot("input"),
            windows.PADDING,
            *windows.STRIDES,
            parameter("window_width", minimum=1),
            parameter("window_height", minimum=1),
            ACTIVATION,
            trailing(NCHW),
            dialect("overhangs"),
        ),
        shape=_shape,
        reference=partial(_pool, pool=_function),
    )

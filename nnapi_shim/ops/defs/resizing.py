"""Resizing images."""

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.quantization import round_half_away
from nnapi_shim.numerics.resizing import Sampling, bilinear, nearest
from nnapi_shim.ops.defs import windows
from nnapi_shim.ops.defs.stored import integer, mover, scalar
from nnapi_shim.ops.defs.windows import spatial_axes
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    FLOATS,
    NCHW,
    QUANT8,
    S16,
    Slot,
    flag,
    float_scalar,
    one_of,
    parameter,
    trailing,
)


def sampling_of(call: Call) -> Sampling:
    fixed_point = call.node.op.code == OperationCode.RESIZE_BILINEAR and call.fixed_point
    return Sampling(call.align_corners, call.half_pixel, fixed_point)


def _new_size(call: Call, name: str, size: int) -> int:
    if call.operand(name) is not None:
        return int(scalar(call, name))
    with np.errstate(all="ignore"):
        scaled = np.float32(size) * np.float32(getattr(call, f"{name}_scale"))
    call.require(1 <= scaled < np.inf, f"{name}_scale", f"leaves no valid size of {size}")
    return int(scaled)


def _shape(call: Call) -> Shape:
    batch, height, width, channels = windows.image_shape(call)
    call.require(height and width, "input", "may be empty only in its batch")
    both = call.align_corners and call.half_pixel
    allowed = call.extended and call.node.op.code == OperationCode.RESIZE_NEAREST_NEIGHBOR
    call.require(allowed or not both, "half_pixel", "does not go with align_corners")
    sizes = _new_size(call, "height", height), _new_size(call, "width", width)
    return windows.shape_in_layout(call, (batch, *sizes, channels))


def _bilinear(call: Call) -> Array:
    image = bilinear(call.input.array, call.output.shape, spatial_axes(call), sampling_of(call))
    if call.output.type.is_quantized:
        return round_half_away(image).astype(call.output.dtype)
    return np.asarray(image)


def _nearest(call: Call) -> Array:
    image: Array = call.input.array
    for axis in spatial_axes(call):
        sizes = image.shape[axis], call.output.shape[axis]
        image = image.take(nearest(*sizes, sampling_of(call)), axis)
    return image


_SIZE = one_of(
    [integer(name, minimum=1) for name in ("width", "height")],
    [parameter(name, float_scalar) for name in ("width_scale", "height_scale")],
)
_CENTRES = (trailing(flag("align_corners")), trailing(flag("half_pixel")))

mover(
    code=OperationCode.RESIZE_BILINEAR,
    types=FLOATS + QUANT8,
    extended_types=(S16,),
    inputs=(
        Slot("input"),
        _SIZE,
        trailing(NCHW),
        *_CENTRES,
        trailing(flag("fixed_point"), extended_only=True),
    ),
    shape=_shape,
    reference=_bilinear,
)

mover(
    code=OperationCode.RESIZE_NEAREST_NEIGHBOR,
    types=FLOATS + QUANT8,
    inputs=(Slot("input"), _SIZE, NCHW, *_CENTRES),
    shape=_shape,
    reference=_nearest,
)

"""Resizing images."""

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.quantization import round_half_away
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
from nnapi_shim.primitives.image import Sampling

_FIXED_POINT_ONE = 1 << 10


def sampling_of(call: Call) -> Sampling:
    fixed_point = call.node.op.code == OperationCode.RESIZE_BILINEAR and call.fixed_point
    return Sampling(call.align_corners, call.half_pixel, fixed_point)


def _spans(size: int, new_size: int, sampling: Sampling) -> tuple[int, int]:
    """Lengths in the original and in the result that cover the same ground."""
    return (size - 1, new_size - 1) if sampling.align_corners and new_size > 1 else (size, new_size)


def _float_positions(size: int, new_size: int, sampling: Sampling) -> Array:
    """In float32, whose rounding decides between two pixels that are equally near."""
    span, new_span = map(np.float32, _spans(size, new_size, sampling))
    centres = np.arange(new_size, dtype=np.float32) + np.float32(sampling.half_pixel / 2)
    return np.asarray(centres * (span / new_span))


def positions(size: int, new_size: int, sampling: Sampling) -> Array:
    """Where on one axis each new pixel lies, counted from the centre of the first old one.

    TFLite's signed integer kernels round the step to 10 fractional bits, so that their positions
    drift. `fixed_point` follows them.
    """
    if not sampling.fixed_point:
        return _float_positions(size, new_size, sampling) - np.float32(sampling.half_pixel / 2)
    span, new_span = _spans(size, new_size, sampling)
    step = (_FIXED_POINT_ONE * span + new_span // 2) // new_span
    first = step // 2 - _FIXED_POINT_ONE // 2 if sampling.half_pixel else 0
    return (first + step * np.arange(new_size)) / _FIXED_POINT_ONE


def neighbours(size: int, new_size: int, sampling: Sampling) -> tuple[Array, Array, Array]:
    """The old pixels before and after each new one, and the weight of the one after."""
    inside = np.clip(positions(size, new_size, sampling).astype(np.float64), 0, size - 1)
    before, after = np.floor(inside), np.ceil(inside)
    return before.astype(np.int32), after.astype(np.int32), inside - before


def nearest(size: int, new_size: int, sampling: Sampling) -> Array:
    """The old pixel that each new one copies."""
    exact = _float_positions(size, new_size, sampling)
    whole = round_half_away(exact) if sampling.align_corners else np.floor(exact)
    return np.asarray(np.minimum(whole.astype(np.int64), size - 1), np.int32)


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
    image = call.input.array.astype(np.float64)
    for axis in spatial_axes(call):
        before, after, weight = neighbours(
            image.shape[axis], call.output.shape[axis], sampling_of(call)
        )
        weight = weight.reshape(-1, *[1] * (3 - axis))
        image = image.take(before, axis) * (1 - weight) + image.take(after, axis) * weight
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

"""Where the pixels of a resized image lie in the original."""

from collections.abc import Iterable

import numpy as np

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.quantization import round_half_away

_FIXED_POINT_ONE = 1 << 10


class Sampling(NamedTuple):
    """See `positions`."""

    align_corners: bool = False
    half_pixel: bool = False
    fixed_point: bool = False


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

    TFLite's signed integer kernels round the stride to 10 fractional bits, so that their positions
    drift. `fixed_point` follows them.
    """
    if not sampling.fixed_point:
        return _float_positions(size, new_size, sampling) - np.float32(sampling.half_pixel / 2)
    span, new_span = _spans(size, new_size, sampling)
    stride = (_FIXED_POINT_ONE * span + new_span // 2) // new_span
    first = stride // 2 - _FIXED_POINT_ONE // 2 if sampling.half_pixel else 0
    return (first + stride * np.arange(new_size)) / _FIXED_POINT_ONE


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


def bilinear(image: Array, shape: Shape, axes: Iterable[int], sampling: Sampling) -> Array:
    """The image in float64, with the sizes that `shape` has on these axes."""
    image = image.astype(np.float64)
    for axis in axes:
        before, after, weight = neighbours(image.shape[axis], shape[axis], sampling)
        weight = weight.reshape(-1, *[1] * (image.ndim - 1 - axis))
        image = image.take(before, axis) * (1 - weight) + image.take(after, axis) * weight
    return image

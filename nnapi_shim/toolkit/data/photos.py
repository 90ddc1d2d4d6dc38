"""Turning a picture into an input."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np

from nnapi_shim.session.formats import HEAD_BYTES, describe_other
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.data.ends import OPEN, End

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
_FORMAT_NAMES = ", ".join(_FORMATS)
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_WHITE = 255
_ORIENTATION_TAG = 0x0112


class Scaling(NamedTuple):
    """A pixel from 0 to 255 becomes `(pixel - mean) / deviation`, for all channels or for each."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    description: str


_IMAGENET = Scaling(
    (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), "normalised as for ImageNet"
)


def parse_scaling(text: str) -> Scaling:
    if text.lower() == "imagenet":
        return _IMAGENET
    try:
        low, high = map(float, re.split(r"\.{2,}", text))
    except ValueError:
        low = high = 0
    if low == high or not math.isfinite(high - low):
        raise ValueError(f"{text!r} is neither LOW..HIGH, as in 0..1, nor imagenet")
    return _spanning(low, high)


def _spanning(low: float, high: float, remark: str = "") -> Scaling:
    deviation = _WHITE / (high - low)
    return Scaling((-low * deviation,), (deviation,), f"scaled to {low:g}..{high:g}{remark}")


GUESSED = _spanning(-1, 1, " (a guess; see --scale)")  # For floats, where nothing says.


def read_photo(content: bytes, end: End, scaling: Scaling | None) -> tuple[Array, list[str]]:
    """The input's value, and what was done to the picture."""
    from PIL.Image import Resampling

    image, changes = _decode(content)
    axes = _axes(end)
    sizes = dict(zip(axes, end.sizes, strict=True))
    mode = _MODES[sizes.get("C", 1)]
    if image.has_transparency_data:
        image = image.convert("RGBA")
        changes += [] if mode == "RGBA" else ["alpha dropped"]
    if mode == "L" and image.mode != mode:
        changes.append("made grey")
    width, height = (
        own if sizes[axis] == OPEN else sizes[axis]
        for axis, own in zip("WH", image.size, strict=True)
    )
    if image.size != (width, height):
        changes.append(f"resized from {image.width}x{image.height} to {width}x{height} (bilinear)")
    image = image.convert(mode).resize((width, height), Resampling.BILINEAR)
    pixels = np.asarray(image).reshape(1, height, width, -1)
    value, description = _scale(pixels, end, scaling)
    value = value.transpose(0, 3, 1, 2) if axes.endswith("CHW") else value
    lengths = {"N": 1, "H": height, "W": width, "C": len(mode)}
    return value.reshape([lengths[axis] for axis in axes]), [*changes, description]


def open_photo(stream: IO[bytes], known: str = "a picture") -> "Image":
    """Reads only its header. `known` is what the file may be, for the message if it is not."""
    from PIL import Image, UnidentifiedImageError

    with _reading():
        try:
            return Image.open(stream, formats=_FORMATS)
        except UnidentifiedImageError:
            stream.seek(0)
            other = describe_other(stream.read(HEAD_BYTES))
    raise ValueError(f"it is {other or f'not {known} ({_FORMAT_NAMES})'}")


@contextmanager
def _reading() -> Iterator[None]:
    from PIL.Image import DecompressionBombError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of odd EXIF data, mostly.
            yield
    except (OSError, SyntaxError, DecompressionBombError) as error:
        raise ValueError(f"the picture cannot be read: {error}") from None


def _decode(content: bytes) -> "tuple[Image, list[str]]":
    from PIL import Image, ImageOps

    stored = open_photo(io.BytesIO(content), ".npy, .npz, HDF5 or a picture")
    with _reading():
        is_turned = stored.getexif().get(_ORIENTATION_TAG) in range(2, 9)
        image = ImageOps.exif_transpose(stored)
    changes = ["turned upright by its EXIF tag"] if is_turned else []
    if image.mode == "F":
        raise ValueError("its pixels are floats, of no known range; save them as .npy")
    if image.mode.startswith("I"):  # Pillow would clip these at 255.
        levels = np.rint(np.asarray(image) / 257).clip(0, _WHITE)
        return Image.fromarray(levels.astype(np.uint8)), [*changes, "reduced from 16 bits"]
    return image, changes


def _axes(end: End) -> str:
    for axes in ("NHWC", "NCHW", "HWC", "NHW", "CHW", "HW"):
        sizes = dict(zip(axes, end.sizes, strict=False))
        if (
            len(axes) == len(end.sizes)
            and end.dtype.kind in "fiu"
            and sizes.get("N", 1) in (1, OPEN)
            and sizes.get("C", 1) in _MODES
            and not {0, 1} & {sizes["H"], sizes["W"]}
        ):
            return axes
    raise ValueError(f"it is a picture, and the input {end} is not one picture")


def scale_array(pixels: Array, end: End, scaling: Scaling) -> Array:
    """Channels come last or, if they do not fit there, before the rows and columns."""
    channels = max(len(scaling.mean), len(scaling.deviation))
    axis = -3 if pixels.ndim > 2 and pixels.shape[-1] != channels else -1
    return np.moveaxis(_scale(np.moveaxis(pixels, axis, -1), end, scaling)[0], -1, axis)


def _scale(pixels: Array, end: End, scaling: Scaling | None) -> tuple[Array, str]:
    """Their channels come last. Gives them as the input stores them, and what was done."""
    step, zero = (end.scale or 1), end.zero_point
    if scaling is None and end.dtype.kind == "f":
        scaling = GUESSED
    elif scaling is None:
        limits = np.iinfo(end.dtype)
        is_full = end.dtype.itemsize == 1 or end.scale
        scaling = _spanning(limits.min, limits.max) if is_full else _spanning(0, _WHITE)
        step, zero = 1, 0
    elif end.scale:
        scaling = scaling._replace(description=f"{scaling.description}, quantised")
    if not {len(scaling.mean), len(scaling.deviation)} <= {1, pixels.shape[-1]}:
        raise ValueError(f"it cannot be {scaling.description} for the input {end}")
    value = (pixels - np.array(scaling.mean)) / scaling.deviation
    if end.dtype.kind != "f":
        limits = np.iinfo(end.dtype)
        value = (np.rint(value / step) + zero).clip(limits.min, limits.max)
    return value.astype(end.dtype), scaling.description

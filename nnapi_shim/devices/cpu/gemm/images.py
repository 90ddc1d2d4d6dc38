"""Strided views of images, in a tensor or in a thread's scratch."""

from __future__ import annotations

import math

import numpy as np

from nnapi_shim._enums import Format, Isa
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm.machine import (
    AMX_MAX_STRIDE,
    AMX_PIXELS,
    AMX_STEP,
    Machine,
    machine,
)
from nnapi_shim.graph import Shape, Tensor
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.indices import Int, Share, Span
from nnapi_shim.plan.steps import KernelCall, params

_FORMATS = {np.dtype(name): Format[name.upper()] for name in ("float32", "int32", "int8")}
_WORD = 4


class Image(NamedTuple):
    """A batch of images. Strides are in bytes."""

    ref: Ref
    format: Format
    zero_point: int
    height: int
    width: int
    channels: int
    pixel_stride: int
    row_stride: int
    batch: int = 1
    image_stride: int = 0
    # Set in scratch, which holds only some rows and channels: row y lies where y % period would.
    # With a period of 1 it holds the rows of the current call.
    period: int = 0
    # Set where each group of a layer has a plane of its own, with room for whole vectors.
    group_stride: int = 0
    share: Share | None = None  # Of its pixels in their order, if all after those are padding.

    @staticmethod
    def of(emit: Emitter, tensor: Tensor, shape: Shape | None = None) -> Image:
        """A tensor, taken to have this shape if one is given. Unless it is NHWC it is a matrix."""
        *outer, channels = shape or tensor.shape
        batch, height, width = outer if len(outer) == 3 else (1, math.prod(outer), 1)
        ref, gap = emit.pixels(tensor)
        pixel = channels * tensor.dtype.itemsize + gap
        layout = height, width, channels, pixel, pixel * width, batch, pixel * width * height
        image = Image(ref, _FORMATS[tensor.dtype], tensor.type.zero_point, *layout)
        return image._replace(share=share) if (share := emit.share(tensor)) else image

    @property
    def quantized(self) -> bool:
        return self.format > Format.INT32

    @property
    def pixel_count(self) -> int:
        """Of the whole batch."""
        return self.batch * self.height * self.width

    @property
    def strides(self) -> tuple[int, int]:
        """As an `nk_strides`."""
        return self.row_stride, self.pixel_stride

    @property
    def rows_adjoin(self) -> bool:
        return self.row_stride == self.width * self.pixel_stride

    def origin(self, image: Int, row: Int = 0, channel: Int = 0) -> Ref:
        """Where the image would begin, for a call that starts at this row and channel."""
        if not self.period:
            return self.ref.plus(image * self.image_stride)
        rows_gone = row // self.period * self.period
        return self.ref.plus(-rows_gone * self.row_stride - channel * _WORD)

    def as_matrix(self) -> Image:
        """Evenly spaced pixels as one column."""
        return self._replace(
            batch=1, height=self.pixel_count, width=1, row_stride=self.pixel_stride
        )

    def transposed(self) -> Image:
        """Turns a single row into a single column, or back."""
        step = self.pixel_stride if self.width > 1 else self.row_stride
        return self._replace(
            height=self.width, width=self.height, pixel_stride=step, row_stride=step
        )

    def every(self, rows: range, columns: range) -> Image:
        """A view of some rows and columns."""
        corner = rows.start * self.row_stride + columns.start * self.pixel_stride
        return self._replace(
            ref=self.ref.plus(corner),
            height=len(rows),
            width=len(columns),
            row_stride=self.row_stride * rows.step,
            pixel_stride=self.pixel_stride * columns.step,
            share=self.share if self.batch > 1 else None,
        )


def overread(m: Machine, format: Format, pixel_stride: int) -> int:
    """The bytes that a GEMM may read beyond the last pixel."""
    if m.isa == Isa.AMX and format == Format.OPERAND:
        return AMX_PIXELS * AMX_MAX_STRIDE * pixel_stride + AMX_STEP
    return _WORD


def in_scratch(
    emit: Emitter,
    format: Format,
    zero_point: int,
    shape: tuple[int, int, int],
    rows: int,
    *,
    ring: bool = False,
) -> Image:
    """Room for `rows` rows of an image, and for what a GEMM reads beyond them."""
    height, width, channels = shape
    pixel = channels * machine(emit.isa).element_size(format)
    ref = emit.scratch(rows * width * pixel + overread(machine(emit.isa), format, pixel))
    period = rows if ring else 1
    return Image(
        ref, format, zero_point, height, width, channels, pixel, width * pixel, period=period
    )


class Extremes(NamedTuple):
    """For each image, some float32 values whose range is that of the image."""

    ref: Ref
    per_image: int


class PackA:
    """Pack A: converts a source into a band in scratch, at `top` and `left`, amid zeros.

    With `quantizing` it quantises over the range of those extremes, and notes the scale there.
    """

    def __init__(
        self,
        source: Image,
        band: Image,
        top: int = 0,
        left: int = 0,
        copies: int = 1,
        quantizing: tuple[Extremes, Ref] | None = None,
    ) -> None:
        self._source, self._band, self._quantizing = source, band, quantizing
        height, width, band_width = source.height, source.width, band.width
        if source.rows_adjoin and (left, width) == (0, band_width):  # One long row.
            top, left = 0, top * width
            height, width, band_width = 1, height * width, band.height * width
        self._params = params(
            "nk_pack_a_params",
            format=band.format,
            zero_point=source.zero_point,
            height=height,
            width=width,
            channels=source.channels,
            copies=copies,
            input_strides=source.strides,
            top=top,
            left=left,
            band_width=band_width,
            band_pixel_stride=band.pixel_stride,
            extreme_count=quantizing[0].per_image if quantizing else 0,
        )

    def call(self, image: Int, rows: Span) -> KernelCall:
        """Fills these rows of the band."""
        source, band = self._source.origin(image), self._band.origin(image, rows.start)
        pixels = rows.times(self._band.width)
        if self._quantizing is None:
            kernel = "pack_a_i8" if self._source.quantized else "pack_a_f32"
            return KernelCall(kernel, self._params, (source, band), pixels)
        (extremes, count), scale = self._quantizing
        args = source, extremes.plus(image * count * _WORD), band, scale
        return KernelCall("pack_a_dynamic", self._params, args, pixels)

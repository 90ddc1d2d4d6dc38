"""Convolutions and pooling. Images keep their channels first, which the compiler makes free."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim._enums import FuseCode, PaddingCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.arrays import (
    concat,
    cut,
    full,
    move_axis,
    pad,
    require,
    reshape,
    squeeze,
    transpose,
    unsqueeze,
)
from nnapi_shim.onnx.operators.reduction import lp_norm
from nnapi_shim.onnx.operators.table import inlined, operator
from nnapi_shim.onnx.quantized import move
from nnapi_shim.onnx.values import Value, binary, cast, emit, widened

_NCHW = True
_MAX_TAPS = 256  # Along one axis of a pool that NNAPI lacks, where each is an operation.

Sizes = Sequence[int]
inlined("CausalConvWithState")


class _Window(NamedTuple):
    """Along one axis."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    overhang: int = 0  # Past `after`, where a pool rounds the number of its results up.

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def padded_by(self, total: int, auto_pad: str) -> "_Window":
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return self._replace(before=before, after=total - before)


def _given_windows(kernel: Sizes, strides: Sizes, dilations: Sizes, pads: Sizes) -> list[_Window]:
    rank = len(kernel)
    ones, pads = [1] * rank, pads or [0] * 2 * rank
    fields = kernel, strides or ones, dilations or ones, pads[:rank], pads[rank:]
    require(rank and {len(each) for each in fields} == {rank}, "its attributes differ in length")
    windows = list(map(_Window, *fields))
    is_valid = all(min(w[:3]) > 0 <= min(w) and w.span + sum(w) < 2**30 for w in windows)
    require(is_valid, "a size, stride, dilation or padding is out of range")
    return windows


def _windows(x: Value, auto_pad: str, *attributes: Sizes, ceil_mode: int = 0) -> list[_Window]:
    windows = _given_windows(*attributes)
    require(x.rank == len(windows) + 2, f"its input has rank {x.rank}, not {len(windows) + 2}")
    if auto_pad.startswith("SAME"):
        if all(w.stride == 1 for w in windows):  # The padding is then the same for every size.
            return [w.padded_by(w.span - 1, auto_pad) for w in windows]
        return [
            w.padded_by(max((size - 1) // w.stride * w.stride + w.span - size, 0), auto_pad)
            for w, size in zip(windows, x.shape[2:], strict=True)
        ]
    return list(map(_rounded_up, windows, x.shape[2:])) if ceil_mode else windows


def _rounded_up(window: _Window, size: int) -> _Window:
    """A last window that would begin in the padding is left out."""
    room = window.before + size + window.after - window.span
    overhang = -room % window.stride
    return window._replace(overhang=overhang if room + overhang < window.before + size else 0)


def _geometry(rows: _Window, columns: _Window) -> list[int]:
    """NNAPI's explicit padding, and its strides."""
    sides = [side for w in (columns, rows) for side in (w.before, w.after + w.overhang)]
    return [*sides, columns.stride, rows.stride]


def _margins(windows: Sequence[_Window]) -> list[tuple[int, int]]:
    return [(0, 0), (0, 0), *((w.before, w.after) for w in windows)]


def _as_image(function: Callable[..., Value], x: Value, windows: Sequence[_Window]) -> Value:
    """Calls `function(image, rows, columns)`. A signal is an image of one row."""
    if len(windows) == 1:
        return squeeze(function(unsqueeze(x, 2), _Window(), *windows), 2)
    return function(x, *windows)


def _filter(weights: Value, order: Sizes) -> Value:
    first, second, *kernel = weights.shape
    return transpose(
        reshape(weights, [first, second, 1, *kernel]) if len(kernel) == 1 else weights, order
    )


@operator(
    "Conv",
    refuses={"kernel_shape": ("over three dimensions", lambda k: len(k) > 3)},
    limits="groups in three dimensions",
)
def convolution(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    outputs, depth, *kernel = weights.shape
    windows = _windows(x, auto_pad, kernel, strides, dilations, pads)
    bias = bias or full([outputs], 0, x.dtype)
    if len(windows) > 2:
        require(len(windows) == 3, "it has over three dimensions")
        require(group == 1, "it has groups in three dimensions")
        volume = move_axis(pad(x, _margins(windows)), 1, -1)
        tensors = (
            cast(each, np.float32) for each in (volume, transpose(weights, (2, 3, 4, 1, 0)), bias)
        )
        spacings = [w.stride for w in windows] + [w.dilation for w in windows]
        result = emit(Op.CONV_3D, *tensors, PaddingCode.VALID, *spacings, FuseCode.NONE)
        return cast(move_axis(result, -1, 1), x.dtype)

    def convolve(image: Value, rows: _Window, columns: _Window) -> Value:
        op, order, count = Op.CONV_2D, (0, 2, 3, 1), []
        if group > 1 and depth == 1:
            op, order, count = Op.DEPTHWISE_CONV_2D, (1, 2, 3, 0), [outputs // group]
        elif group > 1:
            op, count = Op.GROUPED_CONV_2D, [group]
        spacing = [columns.dilation, rows.dilation] * (columns.dilation * rows.dilation > 1)
        others = *_geometry(rows, columns), *count, FuseCode.NONE, _NCHW, *spacing
        return emit(op, image, _filter(weights, order), bias, *others)

    fits = not x.has_shape or x.present_shape[1] == depth * group
    require(fits, f"its input must have {depth * group} channels")
    return _as_image(convolve, x, windows)


def _dilated(weights: Value, axis: int, window: _Window) -> Value:
    if window.dilation == 1:
        return weights
    gaps = [(0, (window.dilation - 1) * (a == axis + 1)) for a in range(weights.rank + 1)]
    shape = [-1 if a == axis else size for a, size in enumerate(weights.shape)]
    return cut(reshape(pad(unsqueeze(weights, axis + 1), gaps), shape), {axis: (0, window.span, 1)})


@operator("ConvTranspose", refuses={"kernel_shape": ("over two dimensions", lambda k: len(k) > 2)})
def transposed_convolution(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    inputs, outputs, *kernel = weights.shape
    require(len(kernel) <= 2, "it has over two dimensions")
    require(0 < group <= inputs and inputs % group == 0, f"it cannot have {group} groups")
    windows = _given_windows(kernel, strides, dilations, pads)
    for axis, (w, extra) in enumerate(
        zip(windows, output_padding or [0] * len(kernel), strict=True)
    ):
        if output_shape or auto_pad.startswith("SAME"):
            size = x.shape[2 + axis]
            target = output_shape[axis - len(kernel)] if output_shape else size * w.stride
            excess = (size - 1) * w.stride + w.span + extra - target
            w = w.padded_by(excess, auto_pad) if excess > 0 else w._replace(before=0, after=excess)
        windows[axis] = w._replace(after=max(w.after - extra, 0), overhang=max(extra - w.after, 0))
        weights = _dilated(weights, 2 + axis, w)

    def spread(taps: Value, shift: Value, image: Value, rows: _Window, columns: _Window) -> Value:
        added = [columns.overhang, rows.overhang] * (columns.overhang + rows.overhang > 0)
        geometry = _geometry(rows._replace(overhang=0), columns._replace(overhang=0))
        operands = image, _filter(taps, (1, 2, 3, 0)), shift, *geometry, FuseCode.NONE, _NCHW
        return emit(Op.TRANSPOSE_CONV_2D, *operands, *added, extended=bool(added))

    def part(whole: Value, axis: int, size: int, index: int) -> Value:
        return cut(whole, {axis: (index * size, (index + 1) * size, 1)}) if group > 1 else whole

    bias, depth = bias or full([outputs * group], 0, x.dtype), inputs // group
    results = []
    for index in range(group):
        function = partial(spread, part(weights, 0, depth, index), part(bias, 0, outputs, index))
        results.append(_as_image(function, part(x, 1, depth, index), windows))
    return concat(results, 1)


def _has_operation(windows: Sequence[_Window]) -> bool:
    fits = all(w.dilation == 1 and max(w.before, w.after + w.overhang) < w.size for w in windows)
    return fits and len(windows) <= 2


def _pool(op: Op, image: Value, rows: _Window, columns: _Window) -> Value:
    operands = *_geometry(rows, columns), columns.size, rows.size, FuseCode.NONE, _NCHW
    return (move if op == Op.MAX_POOL_2D else emit)(op, image, *operands)


def _slide(op: Op, x: Value, windows: Sequence[_Window], fill: Any = 0) -> Value:
    """Combines the elements of each window, an axis at a time."""
    x = pad(x, _margins([w._replace(after=w.after + w.overhang) for w in windows]), fill)
    for axis, w in enumerate(windows, start=2):
        require(w.size <= _MAX_TAPS, f"its window is over {_MAX_TAPS} long")
        starts = range(0, w.span, w.dilation)
        taps = [cut(x, {axis: (i, i + 1 - w.span or x.shape[axis], w.stride)}) for i in starts]
        x = reduce(partial(binary, op), taps)
    return x


@operator("MaxPool", refuses={"outputs": ("the indices", lambda count: count > 1)})
def max_pool(
    x: Value,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    storage_order: int = 0,
    strides: Sizes = (),
) -> Value:
    windows = _windows(x, auto_pad, kernel_shape, strides, dilations, pads, ceil_mode=ceil_mode)
    if _has_operation(windows):
        return _as_image(partial(_pool, Op.MAX_POOL_2D), x, windows)
    lowest = -math.inf if x.is_float else np.iinfo(x.dtype).min
    return cast(_slide(Op.MAXIMUM, widened(x), windows, lowest), x.dtype)


@operator("AveragePool", limits="dilations, where `ceil_mode` adds a window and padding counts")
def average_pool(
    x: Value,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    windows = _windows(x, auto_pad, kernel_shape, strides, dilations, pads, ceil_mode=ceil_mode)
    if count_include_pad:
        # What overhangs does not count in PyTorch, which has no dilations here, or in ONNX Runtime.
        # The onnx package counts it.
        is_disputed = any(w.overhang and w.dilation > 1 for w in windows)
        require(not is_disputed, "implementations differ on the size of its last, dilated window")
        x, windows = pad(x, _margins(windows)), [w._replace(before=0, after=0) for w in windows]
    if _has_operation(windows):
        return _as_image(partial(_pool, Op.AVERAGE_POOL_2D), x, windows)
    ones = full([1, 1, *x.shape[2:]], 1, x.dtype)
    return _slide(Op.ADD, x, windows) / _slide(Op.ADD, ones, windows)


@operator("LpPool")
def lp_pool(
    x: Value,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = (),
    p: int = 2,
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    windows = _windows(x, auto_pad, kernel_shape, strides, dilations, pads, ceil_mode=ceil_mode)
    return lp_norm(p, x, lambda powers: _slide(Op.ADD, powers, windows))

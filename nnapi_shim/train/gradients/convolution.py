"""Gradients of convolutions and matrix products. That of an input is another such product."""

from dataclasses import replace

import numpy as np

from nnapi_shim.graph import ABSENT, Shape
from nnapi_shim.numerics.windows import transposed_size
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import (
    Conv,
    Convolution,
    DepthwiseConv,
    MatMul,
    TransposedConv,
    TransposedDepthwiseConv,
    is_dense,
)
from nnapi_shim.primitives.gradients import DepthwiseFilterGradient, FilterGradient
from nnapi_shim.train.gradients.table import Site, gradient_of
from nnapi_shim.train.gradients.terms import Term

_POINT = Window()


def _bias_gradient(dy: Term) -> Term:
    return dy.sum_to(dy.shape[-1:])


def _as_pixels(rows: Term) -> Term:
    return rows.reshape((1, 1, rows.tensor.size // rows.shape[-1], rows.shape[-1]))


@gradient_of(MatMul)
def _matmul(site: Site[MatMul], position: int) -> Term:
    op, dy = site.op, site.dy
    if position == 2:
        return _bias_gradient(dy)
    swap = (*range(len(dy.shape) - 2), len(dy.shape) - 1, len(dy.shape) - 2)
    if position == 0:
        da = dy.apply(MatMul(transpose_b=not op.transpose_b), site.input(1), ABSENT)
        return da.transpose(swap) if op.transpose_a else da
    a = site.input().transpose(swap) if op.transpose_a else site.input()
    left, right = (dy, a) if op.transpose_b else (a, dy)
    if is_dense(site.node) or dy.shape[0] == 1:
        return _as_pixels(right).apply(FilterGradient(), _as_pixels(left))
    return left.apply(MatMul(transpose_a=True), right, ABSENT)


def _convolve(image: Term, op: Convolution, weights: Term) -> Term:
    outputs = weights.shape[3 if isinstance(op, DepthwiseConv | TransposedDepthwiseConv) else 0]
    return image.apply(op, weights, np.zeros(outputs))


def _without_negative_padding(image: Term, *over: Window) -> tuple[Term, Window, Window]:
    """Crops the image instead."""
    image = image.pad([(0, 0), *((min(w.before, 0), min(w.after, 0)) for w in over), (0, 0)])
    rows, columns = (w._replace(before=max(w.before, 0), after=max(w.after, 0)) for w in over)
    return image, rows, columns


def _reaching(window: Window, outputs: int, inputs: int) -> Window:
    """The transposed window that gives exactly so many inputs. Some may be out of its reach."""
    return window._replace(after=window.after + transposed_size(window, outputs) - inputs)


def _has_phases(op: Convolution) -> bool:
    """Whether a transposed convolution would spare it the products with zeros."""
    return op.rows.stride * op.columns.stride > 1 == op.rows.dilation * op.columns.dilation


def _correlate_back(dy: Term, op: Conv | DepthwiseConv, weights: Term, shape: Shape) -> Term:
    """Puts zeros where the stride skipped, and slides the mirrored filter over that."""
    (batch, height, width, channels), over = dy.shape, (op.rows, op.columns)
    down, across = op.rows.stride, op.columns.stride
    gaps = [(0, 0), (0, 0), (0, down - 1), (0, 0), (0, across - 1), (0, 0)]
    dy = dy.reshape((batch, height, 1, width, 1, channels)).pad(gaps)
    dy = dy.reshape((batch, height * down, width * across, channels))
    mirrored = (
        Window(w.size, 1, w.dilation, w.span - 1 - w.before, size + w.before - length)
        for w, size, length in zip(over, shape[1:3], dy.shape[1:3], strict=True)
    )
    dy, rows, columns = _without_negative_padding(dy, *mirrored)
    return _convolve(dy, replace(op, rows=rows, columns=columns), weights.flip((1, 2)))


@gradient_of(Conv)
def _conv(site: Site[Conv], position: int) -> Term:
    op, dy, x = site.op, site.dy, site.input()
    if position == 2:
        return _bias_gradient(dy)
    if position == 1:
        return x.apply(FilterGradient(op.rows, op.columns, op.groups), dy)
    weights, over = site.input(1), (op.rows, op.columns)
    outputs, height, width, depth = weights.shape
    if over == (_POINT, _POINT) and op.groups == 1:
        return dy.apply(MatMul(), weights.reshape((outputs, depth)), ABSENT)
    weights = weights.reshape((op.groups, outputs // op.groups, height, width, depth))
    weights = weights.transpose((0, 4, 2, 3, 1))
    weights = weights.reshape((x.shape[3], height, width, outputs // op.groups))
    if _has_phases(op) and op.groups == 1:
        rows, columns = map(_reaching, over, dy.shape[1:3], x.shape[1:3])
        return _convolve(dy, TransposedConv(rows, columns), weights)
    return _correlate_back(dy, Conv(*over, groups=op.groups), weights, x.shape)


@gradient_of(DepthwiseConv)
def _depthwise(site: Site[DepthwiseConv], position: int) -> Term:
    op, dy, x = site.op, site.dy, site.input()
    if position == 2:
        return _bias_gradient(dy)
    repeated, widened = (*x.shape, dy.shape[3] // x.shape[3]), (*x.shape[:3], dy.shape[3])
    if position == 1:
        x = x.reshape((*x.shape, 1)).broadcast(repeated).reshape(widened)
        return x.apply(DepthwiseFilterGradient(op.rows, op.columns), dy)
    over = op.rows, op.columns
    if _has_phases(op) and all(w.stride <= w.size for w in over):
        rows, columns = map(_reaching, over, dy.shape[1:3], x.shape[1:3])
        dx = _convolve(dy, TransposedDepthwiseConv(rows, columns), site.input(1))
    else:
        dx = _correlate_back(dy, DepthwiseConv(*over), site.input(1), widened)
    return dx if widened == x.shape else dx.reshape(repeated).sum(4)


@gradient_of(TransposedConv)
def _transposed(site: Site[TransposedConv], position: int) -> Term:
    if position == 2:
        return _bias_gradient(site.dy)
    dy, rows, columns = _without_negative_padding(site.dy, site.op.rows, site.op.columns)
    if position == 1:
        return dy.apply(FilterGradient(rows, columns), site.input()).transpose((3, 1, 2, 0))
    return _convolve(dy, Conv(rows, columns), site.input(1).transpose((3, 1, 2, 0)))

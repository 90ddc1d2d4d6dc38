"""Gradients of pooling and resizing."""

import numpy as np

from nnapi_shim.compiler.lowering.indexing import gather
from nnapi_shim.graph import Array, Tensor
from nnapi_shim.numerics.resizing import neighbours
from nnapi_shim.primitives.gradients import MaxPoolGradient
from nnapi_shim.primitives.image import Pool, Pooling, ResizeBilinear
from nnapi_shim.train.gradients.elementwise import POSITIVE
from nnapi_shim.train.gradients.table import Site, gradient_of
from nnapi_shim.train.gradients.terms import Term


def _mix_back(dy: Term, axis: int, size: int, sources: Array, weights: Array) -> Term:
    """The transpose of `y[i] = sum(weights[i] * x[sources[i]])` along an axis of x of this size.

    It has the same form, with a row for each input. Short rows are filled with missing outputs.
    """
    outputs, taps = np.nonzero(weights)
    order = np.argsort(sources[outputs, taps], kind="stable")
    outputs, taps = outputs[order], taps[order]
    inputs = sources[outputs, taps]
    places = np.arange(inputs.size) - np.searchsorted(inputs, inputs)
    indices = np.full((size, places.max() + 1), -1, np.int32)
    factors = np.zeros(indices.shape)
    indices[inputs, places], factors[inputs, places] = outputs, weights[outputs, taps]

    terms = dy.of(gather(dy.b, dy.tensor, Tensor.of(indices), axis, missing=0))
    sums = (terms * factors.reshape(*factors.shape, *[1] * (3 - axis))).sum(axis + 1)
    return sums.reshape((*dy.shape[:axis], size, *dy.shape[axis + 1 :]))


@gradient_of(Pool)
def _pool(site: Site[Pool], position: int) -> Term:
    op, x, y, dy = site.op, site.input(), site.y, site.dy
    if op.kind is Pooling.MAX:
        return x.apply(MaxPoolGradient(op.rows, op.columns), y, dy)
    if op.kind is Pooling.L2:
        dy = (dy / y).where_within(y, POSITIVE)
    for axis, window in ((2, op.columns), (1, op.rows)):
        size, starts = x.shape[axis], np.arange(y.shape[axis]) * window.stride - window.before
        sources = np.add.outer(np.maximum(starts, 0), np.arange(min(window.size, size)))
        is_seen = sources < np.minimum(starts + window.size, size)[:, np.newaxis]
        dy = _mix_back(dy, axis, size, sources, is_seen / is_seen.sum(1, keepdims=True))
    return dy * x if op.kind is Pooling.L2 else dy


@gradient_of(ResizeBilinear)
def _resize(site: Site[ResizeBilinear], position: int) -> Term:
    dy, shape = site.dy, site.node.inputs[0].shape
    for axis in (1, 2):
        before, after, weight = neighbours(shape[axis], dy.shape[axis], site.op.sampling)
        sources, weights = np.stack([before, after], 1), np.stack([1 - weight, weight], 1)
        dy = _mix_back(dy, axis, shape[axis], sources, weights)
    return dy

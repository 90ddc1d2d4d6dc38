"""Gradients of the primitives that move elements: each moves them back, and adds up repeats."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from nnapi_shim.compiler.lowering.compose import cast
from nnapi_shim.graph import Array, Element, Shape, TensorType
from nnapi_shim.graph.strides import contiguous_strides, merge_axes
from nnapi_shim.primitives.indexing import Gather, Scatter
from nnapi_shim.primitives.movement import Concat, DynamicSlice, DynamicUpdateSlice, Pad
from nnapi_shim.primitives.storage import Broadcast, Slice, StridedCopy, Transpose
from nnapi_shim.train.gradients.table import Site, gradient_of
from nnapi_shim.train.gradients.terms import Term

_INT64 = np.dtype(np.int64)


def _scatter_sum(rows: Term, positions: Term, count: int) -> Term:
    """[N, I] added to `count` rows of zeros. One at a negative position is dropped."""
    positions = positions.reshape(rows.shape[:1])
    return rows.zeros((count, rows.shape[1])).apply(Scatter(add=True), positions, rows)


def _offsets(shape: Shape, strides: Shape) -> Array:
    return np.asarray(np.tensordot(np.array(strides, np.int64), np.indices(shape), 1))


def _overlap(axes: Sequence[tuple[int, ...]], block: int) -> bool:
    """Whether an axis steps into the span of those inside it, which come before it."""
    spans = accumulate(((count - 1) * stride for count, stride in axes), initial=block)
    return any(stride < span for (_, stride), span in zip(axes, spans, strict=False))


def _spread(dy: Term, strides: Shape, offset: int, size: int) -> Term:
    """The transpose of a copy from `size` elements, with positive strides in falling order."""
    axes = [*merge_axes(dy.shape, strides)[::-1], (1, size)]
    blocks = dy.reshape((dy.tensor.size, 1))
    if _overlap(axes, 1):
        return _scatter_sum(blocks, dy.of(_offsets(dy.shape, strides) + offset, _INT64), size)
    span = 1  # Of a block, less its last zeros.
    for k, (count, stride) in enumerate(axes):  # Each block is padded to the next stride.
        before = 0 if _overlap(axes[k:], span + offset % stride) else offset % stride
        blocks = blocks.pad([(0, 0), (before, stride - before - blocks.shape[1])])
        blocks = blocks.reshape((blocks.shape[0] // count, count * stride))
        offset, span = offset - before, span + before + (count - 1) * stride
    return blocks


@gradient_of(Transpose, Slice, Broadcast, StridedCopy)
def _move(site: Site[Any], position: int) -> Term:
    x = site.node.inputs[0]
    op = site.op if isinstance(site.op, StridedCopy) else site.op.strided(x.shape)
    dy = site.dy.sum(*(axis for axis, stride in enumerate(op.strides) if stride == 0))
    backwards = [axis for axis, stride in enumerate(op.strides) if stride < 0]
    offset = op.offset + sum((dy.shape[axis] - 1) * op.strides[axis] for axis in backwards)
    order = sorted(range(len(dy.shape)), key=lambda axis: -abs(op.strides[axis]))
    strides = tuple(abs(op.strides[axis]) for axis in order)
    return _spread(dy.flip(backwards).transpose(order), strides, offset, x.size)


@gradient_of(Pad)
def _pad(site: Site[Pad], position: int) -> Term:
    dy, margins = site.dy, list(zip(site.op.before, site.op.after, strict=True))
    if position == 0:
        return dy.pad([(-before, -after) for before, after in margins])
    is_inside = dy.of(1).broadcast(site.node.inputs[0].shape).pad(margins)
    return ((1 - is_inside) * dy).sum_to(())


@gradient_of(Concat)
def _concat(site: Site[Concat], position: int) -> Term:
    axis, margins = site.op.axis, [(0, 0)] * len(site.dy.shape)
    sizes = [part.shape[axis] for part in site.node.inputs]
    margins[axis] = -sum(sizes[:position]), -sum(sizes[position + 1 :])
    return site.dy.pad(margins)


@gradient_of(DynamicSlice)
def _dynamic_slice(site: Site[DynamicSlice], position: int) -> Term:
    dy, positions = site.dy, site.input(1) + _offsets(site.dy.shape, site.op.strides)
    return _scatter_sum(dy.reshape((dy.tensor.size, 1)), positions, site.node.inputs[0].size)


@gradient_of(DynamicUpdateSlice)
def _dynamic_update(site: Site[DynamicUpdateSlice], position: int) -> Term:
    dy, (_, update, start) = site.dy, site.node.inputs
    if position == 0:
        return dy.apply(site.op, dy.zeros(update.shape), start)
    box = DynamicSlice(contiguous_strides(dy.shape))
    return dy.of(site.b.add(box, [dy.tensor, start], dy.tensor.type.with_shape(update.shape)))


@gradient_of(Gather)
def _gather(site: Site[Gather], position: int) -> Term:
    (x, given), count = site.node.inputs, site.dy.shape[2]
    batches, outer, size, inner = x.shape
    indices = site.dy.of(cast(site.b, given, TensorType(Element.INT64)))
    positions = indices + size * np.arange(batches)[:, np.newaxis] if batches > 1 else indices
    if site.op.missing is not None:
        positions = (indices < 0).select(-1, (indices < size).select(positions, -1))
    rows = site.dy.transpose((0, 2, 1, 3)).reshape((batches * count, outer * inner))
    sums = _scatter_sum(rows, positions, batches * size)
    return sums.reshape((batches, size, outer, inner)).transpose((0, 2, 1, 3))


def _rows_at(table: Term, positions: Term) -> Term:
    """Zeros for a negative position."""
    (count,), inner = positions.shape, table.shape[1]
    table, positions = table.reshape((1, 1, *table.shape)), positions.reshape((1, count))
    return table.apply(Gather(missing=0), positions).reshape((count, inner))


@gradient_of(Scatter)
def _scatter(site: Site[Scatter], position: int) -> Term:
    op, dy, positions, updates = site.op, site.dy, site.input(1), site.node.inputs[2]
    if position == 0:
        return dy if op.add else dy.apply(op, positions, dy.zeros(updates.shape))
    if op.add:
        return _rows_at(dy, positions)
    numbers = positions.of(np.arange(updates.shape[0])[:, np.newaxis])
    last = numbers.zeros((dy.shape[0], 1)).apply(op, positions, numbers)  # To write each row.
    return _rows_at(last, positions).equals(numbers).select(_rows_at(dy, positions), 0.0)

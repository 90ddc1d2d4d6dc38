"""Moving elements. Every primitive here is a few boxes, each copied by one strided kernel."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from nnapi_shim._enums import Space
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.graph import Node, Shape, Tensor
from nnapi_shim.graph.strides import contiguous_strides, merge_axes
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.indices import Share
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.movement import Concat, DynamicSlice, DynamicUpdateSlice, Pad
from nnapi_shim.primitives.storage import StridedCopy

_CYCLES_PER_BYTE = 1 / 16
_CYCLES_PER_ROW = 2
_CYCLES_PER_TRANSPOSED_ELEMENT = 0.5


class Strided(NamedTuple):
    """Strided elements of a tensor. `start` holds a further offset, known only at run time."""

    ref: Ref
    strides: Sequence[int]
    start: Ref | None = None


class Box(NamedTuple):
    """Elements of this size and shape, to be copied from the source to the target."""

    element_size: int
    shape: Shape
    source: Strided
    target: Strided


class _Axis(NamedTuple):
    size: int
    source: int  # Strides, in elements.
    target: int


def _work(emit: Emitter, box: Box, share: Share | None) -> Tileable:
    size = box.element_size
    axes = [_Axis(*axis) for axis in merge_axes(box.shape, box.source.strides, box.target.strides)]
    channels = axes.pop() if axes and axes[-1].target == 1 else _Axis(1, 1, 1)
    contiguous = [axis for axis in axes if axis.source == 1]
    if channels.source in (0, 1):
        kernel = "copy_strided" if channels.source else "fill_strided"
        cycles = _CYCLES_PER_ROW + channels.size * size * _CYCLES_PER_BYTE
    elif contiguous:
        kernel, cycles = "transpose_strided", channels.size * _CYCLES_PER_TRANSPOSED_ELEMENT
        share = None if contiguous[0] is axes[0] else share  # Rows must begin as the target does.
        axes.remove(contiguous[0])
        axes.append(contiguous[0])
    else:
        kernel, cycles = "copy_strided", _CYCLES_PER_ROW
        axes.append(channels)
        channels = _Axis(1, 1, 1)

    rows = math.prod(axis.size for axis in axes)
    in_bytes = [(n, source * size, target * size) for n, source, target in axes] or [(1, 0, 0)]
    layout = params(
        "nk_strided_params",
        element_size=size,
        rank=len(in_bytes),
        channel_stride=channels.source * size,
        axes=in_bytes,
    )
    args = (box.source.ref, box.source.start, box.target.start, box.target.ref)
    work = emit.call(kernel, layout, args, rows, channels.size, cycles / channels.size)
    if share is not None and kernel == "transpose_strided":  # Only the first axis is in order.
        return work.clipped(share, rows // axes[0].size)
    return work.clipped_cells(share)


def move(emit: Emitter, boxes: Iterable[Box], share: Share | None = None) -> None:
    """One step that copies boxes whose targets do not overlap, or that share of each."""
    emit.run(*(_work(emit, box, share) for box in boxes if math.prod(box.shape)))


def _whole(emit: Emitter, tensor: Tensor, corner: Sequence[int] = ()) -> Strided:
    """A tensor in its own order, from `corner` on. Indices left off the corner are zero."""
    strides = contiguous_strides(tensor.shape)
    offset = sum(index * stride for index, stride in zip(corner, strides, strict=False))
    return Strided(emit.ref(tensor).plus(offset * tensor.dtype.itemsize), strides)


@emits(StridedCopy)
def _strided_copy(emit: Emitter, node: Node[StridedCopy]) -> None:
    (x,), output = node.inputs, node.output
    source = Strided(emit.ref(x).plus(node.op.offset * x.dtype.itemsize), node.op.strides)
    if merge_axes(output.shape, source.strides) in ([], [(output.size, 1)]):
        emit.alias(output, source.ref)  # One contiguous run needs no copy.
    else:
        box = Box(x.dtype.itemsize, output.shape, source, _whole(emit, output))
        move(emit, [box], emit.share(output))


@emits(DynamicSlice)
def _dynamic_slice(emit: Emitter, node: Node[DynamicSlice]) -> None:
    (x, start), output = node.inputs, node.output
    source = Strided(emit.ref(x), node.op.strides, emit.ref(start))
    move(emit, [Box(x.dtype.itemsize, output.shape, source, _whole(emit, output))])


@emits(DynamicUpdateSlice)
def _update_slice(emit: Emitter, node: Node[DynamicUpdateSlice]) -> None:
    x, update, start = node.inputs
    target = _whole(emit, node.output)._replace(start=emit.ref(start))
    move(emit, [Box(x.dtype.itemsize, update.shape, _whole(emit, update), target)])


@emits(Concat)
def _concat(emit: Emitter, node: Node[Concat]) -> None:
    corner = [0] * node.output.rank
    boxes = []
    for part in node.inputs:
        source, target = _whole(emit, part), _whole(emit, node.output, corner)
        boxes.append(Box(part.dtype.itemsize, part.shape, source, target))
        corner[node.op.axis] += part.shape[node.op.axis]
    has_rows = math.prod(node.output.shape[: node.op.axis]) > 1  # Of which each part has some.
    if not has_rows and len(boxes) == 2:
        # Buffer assignment may drop the first copy, and have that part computed in its place.
        for box in sorted(boxes, key=lambda box: box.source.ref.buffer.space != Space.ARENA):
            emit.copy(box.source.ref, box.target.ref, math.prod(box.shape) * box.element_size)
        return
    move(emit, boxes, emit.share(node.output) if has_rows else None)


@emits(Pad)
def _pad(emit: Emitter, node: Node[Pad]) -> None:
    (x, fill), output, before = node.inputs, node.output, node.op.before
    size = x.dtype.itemsize
    zero = np.array(output.type.zero_point, output.dtype)
    filler = Strided(emit.constant(zero) if fill.omitted else emit.ref(fill), [0] * x.rank)
    boxes = [Box(size, x.shape, _whole(emit, x), _whole(emit, output, before))]
    # An axis's margins span the interior of the axes before it, and the whole of those after it.
    for axis in range(x.rank):
        margins = [(0, before[axis]), (before[axis] + x.shape[axis], node.op.after[axis])]
        for first, width in margins:
            shape = (*x.shape[:axis], width, *output.shape[axis + 1 :])
            boxes.append(Box(size, shape, filler, _whole(emit, output, (*before[:axis], first))))
    move(emit, boxes)

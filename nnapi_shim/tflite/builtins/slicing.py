"""Ops that take a box out of a tensor, or put one in."""

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.builder import Argument, Builder
from nnapi_shim.tflite.builtins.stored import emit_move, narrowed, number
from nnapi_shim.tflite.builtins.table import builtin, direct
from nnapi_shim.tflite.graph import Declined, Node

direct("DYNAMIC_UPDATE_SLICE")
direct("SPLIT_V")
direct("UNPACK", "axis")


@builtin("SLICE")
def slice_(builder: Builder, node: Node) -> None:
    x, begin, size = (node.required(0), *map(narrowed, map(node.required, (1, 2))))
    is_moving = builder.has_extension and not begin.is_constant
    if is_moving and size.is_constant and (size.value >= 0).all():
        emit_move(builder, Op.DYNAMIC_SLICE, [x, begin, size, np.ones_like(size.value)], node)
    else:
        emit_move(builder, Op.SLICE, [x, begin, size], node)


@builtin("SPLIT")
def split(builder: Builder, node: Node) -> None:
    axis, x = node.required(0), node.required(1)
    emit_move(builder, Op.SPLIT, [x, number(axis), node.params.num_splits], node)


def _standard_slice(node: Node) -> list[Argument]:
    """Android wants the end of a shrunk axis to follow its beginning, where the host ignores it."""
    x, begin, end, strides = map(node.required, range(4))
    begin_mask, end_mask = node.params.begin_mask, node.params.end_mask
    ends = np.array(end.value)
    for axis in range(x.rank):
        if node.params.shrink_axis_mask >> axis & 1:
            ends[axis] = 1 if begin_mask >> axis & 1 else begin.value[axis] + 1
            end_mask = end_mask & ~(1 << axis) | int(ends[axis] == 0) << axis
    return [x, begin, ends, strides, begin_mask, end_mask, node.params.shrink_axis_mask]


def _fixed_sizes(node: Node) -> list[int] | None:
    """DYNAMIC_SLICE's sizes, if the beginning is computed but cannot change the result's shape."""
    p, (_, begin, end, strides) = node.params, map(node.required, range(4))
    if begin.is_constant or not strides.is_constant or p.ellipsis_mask or p.new_axis_mask:
        return None
    sizes = []
    for entry, stride in enumerate(strides.value.ravel().tolist()):
        masks = (p.begin_mask, p.end_mask, p.shrink_axis_mask)
        from_start, to_end, is_shrunk = (mask >> entry & 1 for mask in masks)
        if stride == 1 and from_start and to_end and not is_shrunk:
            sizes.append(-1)
        elif stride > 0 and is_shrunk and not from_start:
            sizes.append(1)
        elif stride > 0 and p.offset and end.is_constant:
            sizes.append(len(range(0, end.value[entry], stride)))
        else:
            return None
    return sizes


def _moving_slice(builder: Builder, node: Node, sizes: list[int]) -> None:
    x, begin, _, strides = map(node.required, range(4))
    # The host clamps an index. Of a longer box that reaches outside it leaves a part unwritten.
    saturates = all(size <= 1 for size in sizes)
    operands = (x, begin, np.array(sizes, np.int32), strides, saturates)
    shrunk = [entry for entry in range(len(sizes)) if node.params.shrink_axis_mask >> entry & 1]
    if shrunk:
        box = builder.compute(Op.DYNAMIC_SLICE, operands, node.outputs[0])
        builder.emit(Op.SQUEEZE, [box, np.array(shrunk, np.int32)], node.outputs, wide=True)
    else:
        builder.emit(Op.DYNAMIC_SLICE, operands, node.outputs)


def _shrinks_backwards(node: Node) -> bool:
    p, strides = node.params, node.required(3)
    shrunk = p.shrink_axis_mask & ~(p.ellipsis_mask | p.new_axis_mask)
    known = strides.value.ravel().tolist() if strides.is_constant else []
    return any(stride < 0 and shrunk >> entry & 1 for entry, stride in enumerate(known))


def _has_empty_inner_ellipsis(node: Node) -> bool:
    p, entries = node.params, range(sum(node.required(1).shape))
    named = [e for e in entries if not (p.ellipsis_mask | p.new_axis_mask) >> e & 1]
    is_inner = any(p.ellipsis_mask >> e & 1 for e in entries[:-1])
    return is_inner and len(named) == node.required(0).rank


@builtin(
    "STRIDED_SLICE",
    limits="`offset` beside a mask other than shrink_axis_mask; an inner ellipsis of no axes; "
    "a shrunk axis with a negative stride",
)
def strided_slice(builder: Builder, node: Node) -> None:
    p, x = node.params, node.required(0)
    is_spelled_out = node.required(1).shape == (x.rank,) and not p.ellipsis_mask | p.new_axis_mask
    if p.offset and (p.begin_mask or p.end_mask or not is_spelled_out):
        raise Declined("it has `offset` and a mask, which the host sizes and fills differently")
    if _shrinks_backwards(node):
        raise Declined("it shrinks an axis with a negative stride, which the host leaves unwritten")
    if _has_empty_inner_ellipsis(node):
        raise Declined("its ellipsis stands for no axes, and the host lets it take one")
    if is_spelled_out and not p.offset and all(t.is_constant for t in node.inputs[1:]):
        emit_move(builder, Op.STRIDED_SLICE, _standard_slice(node), node)
    elif sizes := _fixed_sizes(node):
        _moving_slice(builder, node, sizes)
    else:
        masks = (p.begin_mask, p.end_mask, p.shrink_axis_mask, p.ellipsis_mask, p.new_axis_mask)
        emit_move(builder, Op.STRIDED_SLICE, [*node.inputs, *masks, p.offset], node, wide=True)

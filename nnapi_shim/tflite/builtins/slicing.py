"""Ops that take a box out of a tensor, or put one in."""

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.builder import Argument, Builder
from nnapi_shim.tflite.builtins.stored import emit_move, mover, narrowed, number
from nnapi_shim.tflite.builtins.table import builtin, direct
from nnapi_shim.tflite.graph import Declined, Node

direct("DYNAMIC_UPDATE_SLICE")
direct("SPLIT_V")
direct("UNPACK", "axis")
mover("SLICE", lambda node: [narrowed(node.required(1)), narrowed(node.required(2))])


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


def _has_empty_inner_ellipsis(node: Node) -> bool:
    p, entries = node.params, range(sum(node.required(1).shape))
    named = [e for e in entries if not (p.ellipsis_mask | p.new_axis_mask) >> e & 1]
    is_inner = any(p.ellipsis_mask >> e & 1 for e in entries[:-1])
    return is_inner and len(named) == node.required(0).rank


@builtin(
    "STRIDED_SLICE",
    limits="`offset` beside a mask other than shrink_axis_mask; an inner ellipsis of no axes",
)
def strided_slice(builder: Builder, node: Node) -> None:
    p, x = node.params, node.required(0)
    is_spelled_out = node.required(1).shape == (x.rank,) and not p.ellipsis_mask | p.new_axis_mask
    if p.offset and (p.begin_mask or p.end_mask or not is_spelled_out):
        raise Declined("it has `offset` and a mask, which the host sizes and fills differently")
    if _has_empty_inner_ellipsis(node):
        raise Declined("its ellipsis stands for no axes, and the host lets it take one")
    if is_spelled_out and not p.offset and all(t.is_constant for t in node.inputs[1:]):
        emit_move(builder, Op.STRIDED_SLICE, _standard_slice(node), node)
    else:
        masks = (p.begin_mask, p.end_mask, p.shrink_axis_mask, p.ellipsis_mask, p.new_axis_mask)
        emit_move(builder, Op.STRIDED_SLICE, [*node.inputs, *masks, p.offset], node, wide=True)

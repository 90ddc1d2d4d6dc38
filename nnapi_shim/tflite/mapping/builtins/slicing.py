"""Ops that take a box out of a tensor, or put one in."""

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Argument, Builder
from nnapi_shim.tflite.mapping.builtins.stored import emit_move, narrowed, number
from nnapi_shim.tflite.mapping.builtins.table import builtin, direct
from nnapi_shim.tflite.model.graph import Array, Node, Tensor
from nnapi_shim.tflite.model.refusals import Unsupported

_XNNPACK_TYPES = (np.float16, np.float32, np.int8, np.uint8)
_INT32_MAX = 2**31 - 1
_SHRINKS_AT_BEGIN = (0, 0, False, True)  # No ellipsis, new axis or offset, and then that flag.

direct("DYNAMIC_UPDATE_SLICE")
direct("SPLIT_V")
direct("UNPACK", "axis")


def _is_clipped(builder: Builder, x: Tensor, begin: Tensor, size: Tensor) -> bool:
    """Whether XNNPACK would take this box, and cut off what a resize leaves outside `x`."""
    bounds = (begin, size)
    return (
        builder.has_extension
        and x.dtype in _XNNPACK_TYPES
        and all(t.is_constant and t.dtype == np.int32 and t.shape == (x.rank,) for t in bounds)
        and min(begin.value.tolist(), default=0) >= 0
        and min(size.value.tolist(), default=0) >= -1
    )


def _clipped_slice(builder: Builder, node: Node, begin: Array, size: Array) -> None:
    """A size of -1 reaches to the end."""
    pairs = zip(begin.tolist(), size.tolist(), strict=True)
    end = [_INT32_MAX if count < 0 else min(first + count, _INT32_MAX) for first, count in pairs]
    bounds = (np.array(values, np.int32) for values in (begin, end, [1] * len(end)))
    emit_move(builder, Op.STRIDED_SLICE, [node.required(0), *bounds, 0, 0, 0], node)


@builtin("SLICE")
def slice_(builder: Builder, node: Node) -> None:
    x, begin, size = (node.required(0), *map(narrowed, map(node.required, (1, 2))))
    is_moving = builder.has_extension and not begin.is_constant
    if is_moving and size.is_constant and (size.value >= 0).all():
        emit_move(builder, Op.DYNAMIC_SLICE, [x, begin, size, np.ones_like(size.value)], node)
    elif _is_clipped(builder, x, begin, size):
        _clipped_slice(builder, node, begin.value, size.value)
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
            index = 0 if begin_mask >> axis & 1 else int(begin.value[axis])
            ends[axis] = min(index + 1, _INT32_MAX)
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
    # The host runs on with a box that reaches outside, and leaves it unwritten. We move it back in,
    # as does StableHLO's dynamic_slice, from which converters make such nodes.
    operands = (x, begin, np.array(sizes, np.int32), strides, True)
    shrunk = [entry for entry in range(len(sizes)) if node.params.shrink_axis_mask >> entry & 1]
    if shrunk:
        box = builder.compute(Op.DYNAMIC_SLICE, operands, node.outputs[0])
        builder.emit(Op.SQUEEZE, [box, np.array(shrunk, np.int32)], node.outputs, extended=True)
    else:
        builder.emit(Op.DYNAMIC_SLICE, operands, node.outputs)


def _shrinks_backwards(node: Node) -> bool:
    p, strides = node.params, node.required(3)
    shrunk = p.shrink_axis_mask & ~(p.ellipsis_mask | p.new_axis_mask)
    known = strides.value.ravel().tolist() if strides.is_constant else []
    return any(stride < 0 and shrunk >> entry & 1 for entry, stride in enumerate(known))


def _has_empty_inner_ellipsis(node: Node) -> bool:
    p, entries = node.params, range(sum(node.required(3).shape))
    named = [e for e in entries if not (p.ellipsis_mask | p.new_axis_mask) >> e & 1]
    is_inner = any(p.ellipsis_mask >> e & 1 for e in entries[:-1])
    return is_inner and len(named) == node.required(0).rank


@builtin(
    "STRIDED_SLICE",
    limits="`offset` beside a mask other than shrink_axis_mask; an inner ellipsis of no axes; "
    "a shrunk axis with a negative stride",
)
def strided_slice(builder: Builder, node: Node) -> None:
    p, (x, begin, end, strides) = node.params, map(node.required, range(4))
    is_spelled_out = strides.shape == (x.rank,) and not p.ellipsis_mask | p.new_axis_mask
    if p.offset and (p.begin_mask or p.end_mask or not is_spelled_out):
        builder.host_differs(
            "it has `offset` and a mask, which the host sizes and fills differently"
        )
    if _shrinks_backwards(node):
        raise Unsupported(
            "it shrinks an axis with a negative stride, which the host leaves unwritten"
        )
    if _has_empty_inner_ellipsis(node):
        builder.host_differs("its ellipsis stands for no axes, and the host lets it take one")
    is_constant = is_spelled_out and all(t.is_constant for t in (begin, end, strides))
    is_box = is_constant and not p.shrink_axis_mask and (strides.value == 1).all()
    if is_constant and not p.offset:
        emit_move(
            builder, Op.STRIDED_SLICE, _standard_slice(node), node, if_extended=_SHRINKS_AT_BEGIN
        )
    elif is_box and (end.value >= 0).all() and _is_clipped(builder, x, begin, end):
        _clipped_slice(builder, node, begin.value, end.value)
    elif sizes := _fixed_sizes(node):
        _moving_slice(builder, node, sizes)
    else:
        masks = (p.begin_mask, p.end_mask, p.shrink_axis_mask, p.ellipsis_mask, p.new_axis_mask)
        operands = [*node.inputs, *masks, p.offset, _SHRINKS_AT_BEGIN[-1]]
        emit_move(builder, Op.STRIDED_SLICE, operands, node, extended=True)

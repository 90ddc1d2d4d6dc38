"""Operators that address elements by data."""

from collections.abc import Sequence

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.arrays import (
    along,
    arange,
    axis_of,
    broadcast,
    concat,
    cut,
    dim,
    dims,
    equal,
    flip,
    full,
    ints,
    move_axis,
    narrowed,
    reduce,
    require,
    reshape,
    squeeze,
    take,
    transpose,
    unsqueeze,
    where,
)
from nnapi_shim.onnx.operators.table import operator
from nnapi_shim.onnx.values import (
    Call,
    Value,
    blank,
    cast,
    const,
    emit,
    shape_of,
    widened,
    writer,
)

_REFUSED = {"reduction": ("a reduction other than add", lambda name: name not in ("none", "add"))}


def _from_zero(indices: Value, x: Value, start: int, end: int | None = None) -> Value:
    """Indices into one axis of x, or tuples of them into several, which may count from the end."""
    if indices.is_constant and (indices.value >= 0).all():
        return indices
    sizes = cast(dim(x, start) if end is None else dims(x, start, end), indices.dtype)
    return where(indices < 0, indices + sizes, indices)


@operator("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return take(x, _from_zero(indices, x, axis_of(axis, x.rank)), axis)


@operator("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = axis_of(axis, x.rank)
    others = {a: (0, dim(indices, a), 1) for a in range(x.rank) if a != axis}
    rows, places = (move_axis(each, axis, -1) for each in (cut(x, others), indices))
    last = x.rank - 1
    picked = emit(Op.GATHER, rows, last, _from_zero(places, x, axis), last, extended=True)
    return move_axis(picked, -1, axis)


def _grid(like: Value, axis: int) -> Value:
    """Each element's index along the axis."""
    return broadcast(along(arange(dim(like, axis)), axis, like.rank), shape_of(like))


@operator("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    depth = batch_dims + _fixed_size(indices, -1)
    indices = cast(_from_zero(indices, x, batch_dims, depth), np.int64)
    batches = [_grid(cut(indices, {-1: (0, 1, 1)}), axis) for axis in range(batch_dims)]
    rank = indices.rank - 1 + x.rank - depth
    return emit(Op.GATHER_ND, x, concat([*batches, indices], -1), rank=rank)


def _fixed_size(x: Value, axis: int) -> int:
    """Tuples of indices have a known length, though their number may depend on data."""
    axis = axis_of(axis, x.rank)
    match None if x.has_shape else x.call:
        case Call(Op.CAST, [source]):
            return _fixed_size(source, axis)
        case Call(Op.TRANSPOSE, [source, order]):
            return _fixed_size(source, order[axis])
        case Call(Op.EXPAND_DIMS, [source, new]):
            return 1 if axis == new else _fixed_size(source, axis - (axis > new))
        case Call(Op.CONCATENATION, [*parts, joined]):
            return sum(_fixed_size(part, axis) for part in (parts if axis == joined else parts[:1]))
        case Call(Op.RESHAPE, [_, np.ndarray() as sizes]) if sizes[axis] > 0:
            return int(sizes[axis])
        case Call(Op.SLICE, [padded, *_]) if axis == 1 and padded.made_by(Op.WHERE):
            return int(padded.made_by(Op.WHERE)[0].rank)
    return x.present_shape[axis]


def _scatter(x: Value, places: Sequence[Value], updates: Value, reduction: str = "none") -> Value:
    """`places` index the leading axes. Of several updates of one place, the last stays."""
    # SCATTER drops an index that is out of range, where looking it up fails the run.
    checked = (take(arange(dim(x, axis)), each, 0) for axis, each in enumerate(places))
    tuples = concat([unsqueeze(each, -1) for each in checked], -1)
    if reduction == "none":
        return emit(Op.SCATTER, x, tuples, updates, narrowed(range(len(places))), rank=x.rank)
    addends = cast(updates, np.float32) if x.is_float else widened(updates)
    sums = emit(Op.SCATTER_ND, tuples, addends, shape_of(x), like=addends.dtype, rank=x.rank)
    return x + cast(sums, x.dtype)


@operator("ScatterND", refuses=_REFUSED)
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    axes = range(_fixed_size(indices, -1))
    places = [_from_zero(take(indices, const(axis), -1), x, axis) for axis in axes]
    return _scatter(x, places, updates, reduction)


@operator("Scatter", "ScatterElements", refuses=_REFUSED)
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    axis = axis_of(axis, x.rank)
    places = [_from_zero(indices, x, a) if a == axis else _grid(indices, a) for a in range(x.rank)]
    return _scatter(x, places, updates, reduction)


@operator("TensorScatter")
def tensor_scatter(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    axis = axis_of(axis, cache.rank)
    firsts = starts or full(dims(update, 0, 1), 0, np.int64)
    places = unsqueeze(firsts, 1) + arange(dim(update, axis))
    size = dim(cache, axis)
    places = (
        emit(Op.FLOOR_MOD, places, size) if mode == "circular" else take(arange(size), places, 0)
    )
    tuples = concat([unsqueeze(_grid(places, 0), 2), unsqueeze(places, 2)], 2)
    rows = move_axis(update, axis, 1)
    return emit(Op.SCATTER, cache, tuples, rows, narrowed([0, axis]), rank=cache.rank)


@operator("OneHot", settings=[1], since=11)
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    count, places = cast(reshape(depth, ()), np.int64), unsqueeze(cast(indices, np.int64), axis)
    is_hot = equal(
        where(places < 0, places + count, places), along(arange(count), axis, places.rank)
    )
    return where(is_hot, take(values, const(1), 0), take(values, const(0), 0))


@operator("NonZero")
def non_zero(x: Value) -> Value:
    require(x.rank, "its input is a scalar")
    results = blank(np.int64, 2), blank(np.int32, 1)
    padded, extent = writer().write(Call(Op.WHERE, [cast(x, np.bool_)]), results)
    return transpose(emit(Op.SLICE, padded, np.zeros(2, np.int32), extent, extended=True), (1, 0))


@operator("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    return take(reshape(x, [-1]) if axis is None else x, squeeze(non_zero(condition), 0), axis or 0)


@operator("TopK", settings=[1])
def top_k(
    x: Value, k: Value | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Value]:
    def ranked(each: Value) -> Value:
        """Its own inverse. Unlike the negation of an integer, it cannot overflow."""
        return each if largest else -each if x.is_float else -1 - each

    rows = ranked(widened(move_axis(x, axis, -1)))
    count = k if isinstance(k, Value) and not k.is_constant else ints(k)[0]
    results = blank(rows.dtype, x.rank), blank(np.int32, x.rank)
    values, indices = writer().write(Call(Op.TOPK_V2, [rows, count], dialect=True), results)
    pair = cast(ranked(values), x.dtype), cast(indices, np.int64)
    return [move_axis(each, -1, axis) for each in pair]


def _index_operator(name: str, op: Op, extreme: Op) -> None:
    @operator(name)
    def index(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        axis = axis_of(axis, x.rank)
        rows = widened(flip(x, axis) if select_last_index else x)
        search = op
        if x.dtype == np.int64:  # The operations take none, but can find the first match.
            matches = equal(rows, reduce(extreme, rows, [axis], True))
            search, rows = Op.ARGMAX, cast(matches, np.int32)
        found = cast(emit(search, rows, axis, like=np.int32, rank=x.rank - 1), np.int64)
        found = dim(x, axis) - 1 - found if select_last_index else found
        return unsqueeze(found, axis) if keepdims else found


_index_operator("ArgMax", Op.ARGMAX, Op.REDUCE_MAX)
_index_operator("ArgMin", Op.ARGMIN, Op.REDUCE_MIN)

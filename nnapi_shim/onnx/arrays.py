"""NumPy's vocabulary for Values. Nothing here builds on a size that is open."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.quantized import move
from nnapi_shim.onnx.values import (
    Operand,
    Value,
    binary,
    cast,
    const,
    emit,
    shape_of,
    shaped_like,
    widened,
    writer,
)
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.tflite.model.refusals import Unsupported

END = 2**31 - 1  # Of any axis.
# An input or, in older opsets, an attribute.
Integers = Value | Sequence[int]
Size = Value | int


def require(condition: object, cause: str) -> None:
    if not condition:
        raise Unsupported(cause)


def ints(given: Integers | int) -> list[int]:
    return [int(n) for n in np.ravel(given.value if isinstance(given, Value) else given)]


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def axes_of(axes: Integers, rank: int) -> list[int]:
    return [axis_of(axis, rank) for axis in ints(axes)]


def vector(*parts: Size | Sequence[int]) -> Value:
    """Sizes, and vectors of them, joined."""
    values = [x if isinstance(x, Value) else const(np.ravel(x), np.int64) for x in parts]
    return concat([cast(x if x.rank else unsqueeze(x, 0), np.int64) for x in values], 0)


def narrowed(sizes: Integers) -> Value | Array:
    """As int32 if constant, which is all that the standard operations take."""
    if isinstance(sizes, Value) and not sizes.is_constant:
        return sizes
    return np.clip(np.array(ints(sizes), np.int64), -END, END).astype(np.int32)


def length(sizes: Integers) -> int:
    return sizes.present_shape[0] if isinstance(sizes, Value) else len(sizes)


def dims(x: Value, start: int | None = None, end: int | None = None) -> Value:
    """A part of the shape."""
    kept = range(x.rank)[start:end]
    return cut(shape_of(x), {0: (kept.start, kept.stop, 1)})


def dim(x: Value, axis: int) -> Value:
    return take(shape_of(x), const(axis % x.rank, np.int64), 0)


def product(sizes: Value) -> Value:
    return reduce(Op.REDUCE_PROD, sizes, [0]) if length(sizes) else const(1, np.int64)


def reshape(x: Value, shape: Integers) -> Value:
    sizes = narrowed(shape)
    result = move(Op.RESHAPE, x, sizes, rank=length(shape))
    if isinstance(sizes, Value) or (-1 in sizes and not x.has_shape):
        return result
    rest = math.prod(x.tensor.shape) // max(-math.prod(sizes.tolist()), 1)
    return _with_shape(result, (rest if size == -1 else size for size in sizes))


def _with_shape(result: Value, sizes: Iterable[int]) -> Value:
    if not result.has_shape:
        result.tensor.shape, result.has_shape = tuple(map(int, sizes)), True
    return result


def unsqueeze(x: Value, *axes: int) -> Value:
    """The axes are the result's."""
    for axis in sorted(axes_of(axes, x.rank + len(axes))):
        old, x = x, move(Op.EXPAND_DIMS, x, axis, rank=x.rank + 1)
        if old.has_shape:
            _with_shape(x, (*old.tensor.shape[:axis], 1, *old.tensor.shape[axis:]))
    return x


def squeeze(x: Value, *axes: int) -> Value:
    gone = sorted(set(axes_of(axes, x.rank)))
    return move(Op.SQUEEZE, x, narrowed(gone), rank=x.rank - len(gone)) if gone else x


def transpose(x: Value, order: Sequence[int]) -> Value:
    order = axes_of(order, x.rank)
    return x if order == list(range(x.rank)) else move(Op.TRANSPOSE, x, narrowed(order))


def move_axis(x: Value, source: int, target: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != axis_of(source, x.rank)]
    order.insert(axis_of(target, x.rank), source)
    return transpose(x, order)


def cut(x: Value, slices: Mapping[int, tuple[Size, Size, Size]]) -> Value:
    """Takes Python's slices along some axes."""
    by_axis = {axis_of(axis, x.rank): bounds for axis, bounds in slices.items()}
    triples = [by_axis.get(axis, (0, END, 1)) for axis in range(x.rank)]
    bounds = [narrowed(vector(*each)) for each in zip(*triples, strict=True)]
    result = move(Op.STRIDED_SLICE, x, *bounds, 0, 0, 0, rank=x.rank)
    fixed = [each for each in bounds if not isinstance(each, Value)]
    if x.has_shape and len(fixed) == len(bounds):
        pairs = zip(x.tensor.shape, map(slice, *fixed), strict=True)
        _with_shape(result, (len(range(size)[part]) for size, part in pairs))
    return result


def flip(x: Value, axis: int) -> Value:
    return cut(x, {axis: (-1, -END, -1)})


def concat(parts: Sequence[Value], axis: int) -> Value:
    axis = axis_of(axis, parts[0].rank)
    if len(parts) == 1:
        return parts[0]
    result = emit(Op.CONCATENATION, *parts, axis)
    if result.rank == 1 and all(part.has_shape for part in parts):
        _with_shape(result, [sum(part.tensor.shape[0] for part in parts)])
    return result


def take(x: Value, indices: Value, axis: int) -> Value:
    """No index is negative."""
    if indices.is_constant:
        indices = const(np.clip(indices.value, -END, END), np.int32)
    if writer().is_standard and not indices.rank:
        return squeeze(take(x, unsqueeze(indices, 0), axis), axis)
    result = move(Op.GATHER, x, axis_of(axis, x.rank), indices, rank=x.rank + indices.rank - 1)
    return shaped_like(result, indices) if x.rank == 1 else result


def broadcast(x: Value, shape: Integers) -> Value:
    return emit(Op.BROADCAST_TO, x, narrowed(shape), rank=length(shape))


def full(shape: Integers, number: Any, dtype: DTypeLike) -> Value:
    return broadcast(const(number, dtype), shape)


def arange(size: Size) -> Value:
    bounds = (const(each, np.int64) for each in (0, size, 1))
    return emit(Op.RANGE, *bounds, rank=1)


def pad(x: Value, pairs: Sequence[Sequence[int]], fill: Operand = 0) -> Value:
    if not any(map(any, pairs)):
        return x
    margins, fill = np.array(pairs, np.int32), const(fill, x.dtype)
    if fill.number == 0:
        return move(Op.PAD, x, margins)
    is_scalar = fill.is_float and fill.number is not None
    return emit(Op.PAD_V2, x, margins, fill.value.flat[0] if is_scalar else fill, rank=x.rank)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    dtype = next(x.dtype for x in (a, b) if isinstance(x, Value))
    operands = condition, const(a, dtype), const(b, dtype)
    is_plain = all(x.has_shape for x in operands) and len({x.tensor.shape for x in operands}) == 1
    extended = not (writer().is_standard and is_plain)
    return shaped_like(emit(Op.SELECT, *operands, like=dtype, extended=extended), *operands)


def equal(a: Operand, b: Operand) -> Value:
    return binary(Op.EQUAL, a, b)


def is_nan(x: Value) -> Value:
    return binary(Op.NOT_EQUAL, x, x)


def clip(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    """NaN stays NaN: it is passed on by the second operand."""
    x = x if low is None else binary(Op.MAXIMUM, low, x)
    return x if high is None else binary(Op.MINIMUM, high, x)


def reduce(op: Op, x: Value, axes: Iterable[int], keeps: bool = False) -> Value:
    distinct = sorted(set(axes))
    if not distinct:
        return x
    rank = x.rank if keeps else x.rank - len(distinct)
    flag = int(keeps) if op == Op.MEAN else bool(keeps)
    result = emit(op, widened(x), narrowed(distinct), flag, rank=rank)
    return cast(_with_shape(result, [1] * rank) if len(distinct) == x.rank else result, x.dtype)


def along(x: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along one axis."""
    return reshape(x, [-1, *[1] * (rank - 1 - axis_of(axis, rank))])

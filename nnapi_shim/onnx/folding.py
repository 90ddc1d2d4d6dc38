"""The values of the operations that models compute their shapes, masks and settings with."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.model.graph import Array

# A result is left to the library if it is larger than this, and than each of its operands.
_MAX_ELEMENTS = 1 << 16


def _divide(a: Array, b: Array, _activation: int) -> Array | None:
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    return np.asarray((a - np.fmod(a, b)) // b) if b.all() else None


def _reshape(x: Array, shape: Array) -> Array | None:
    return x.reshape(shape) if x.size or -1 not in shape else None


def _slice(x: Array, begin: Array, end: Array, strides: Array, *_masks: int) -> Array:
    return x[tuple(map(slice, begin.tolist(), end.tolist(), strides.tolist()))]


def _gather(x: Array, axis: int, indices: Array, batch_axes: int = 0) -> Array | None:
    return None if batch_axes or (indices < 0).any() else x.take(indices, axis)


def _reduce(function: Callable[..., Any], x: Array, axes: Array, keeps: int) -> Array | None:
    return function(x, tuple(axes.tolist()), keepdims=bool(keeps)) if x.size else None


_NAMED_ALIKE = {Op.ABS, Op.CEIL, Op.FLOOR, Op.SQRT, Op.MAXIMUM, Op.MINIMUM, Op.EQUAL, Op.NOT_EQUAL}
_NAMED_ALIKE |= {Op.LESS, Op.LESS_EQUAL, Op.LOGICAL_AND, Op.LOGICAL_OR, Op.LOGICAL_NOT}
# Each takes the operation's operands. None leaves it to the library, which also reports faults.
_BROADCASTING: dict[Op, Callable[..., Any]] = {
    Op.ADD: lambda a, b, _activation: a + b,
    Op.SUB: lambda a, b, _activation: a - b,
    Op.MUL: lambda a, b, _activation: a * b,
    Op.DIV: _divide,
    Op.FLOOR_MOD: lambda a, b: np.mod(a, b) if b.all() else None,
    Op.POW: np.power,
    Op.SELECT: np.where,
    **{op: getattr(np, op.name.lower()) for op in _NAMED_ALIKE},
    Op.NEG: np.negative,
    Op.CAST: lambda x: x,
}
# The shapes of their operands decide that of the result.
TAKE_ONLY_DATA = {*_BROADCASTING, Op.BROADCAST_ARGS, Op.CONCATENATION, Op.GATHER}
_FUNCTIONS: dict[Op, Callable[..., Any]] = {
    **_BROADCASTING,
    Op.RESHAPE: _reshape,
    Op.EXPAND_DIMS: np.expand_dims,
    Op.SQUEEZE: lambda x, axes: x.squeeze(tuple(axes.tolist())),
    Op.TRANSPOSE: np.transpose,
    Op.STRIDED_SLICE: _slice,
    Op.GATHER: _gather,
    Op.CONCATENATION: lambda *operands: np.concatenate(operands[:-1], operands[-1]),
    Op.BROADCAST_TO: np.broadcast_to,
    Op.BROADCAST_ARGS: lambda a, b: np.broadcast_shapes(tuple(a), tuple(b)),
    Op.RANGE: np.arange,
    Op.REDUCE_PROD: partial(_reduce, np.prod),
    Op.REDUCE_SUM: partial(_reduce, np.sum),
    Op.REDUCE_MAX: partial(_reduce, np.max),
    Op.REDUCE_MIN: partial(_reduce, np.min),
    Op.REDUCE_ANY: partial(_reduce, np.any),
}


def _size(op: Op, operands: Sequence[Any]) -> float:
    """A bound on the result's elements, if they may be more than an operand's."""
    match op, operands:
        case Op.CONCATENATION, [*parts, _]:
            return sum(part.size for part in parts)
        case Op.GATHER, [x, axis, indices, *_]:
            return float(x.size // max(x.shape[axis], 1) * indices.size)
        case Op.BROADCAST_TO, [_, shape]:
            return float(math.prod(shape.tolist()))
        case Op.RANGE, [start, limit, step]:
            return (float(limit) - float(start)) / float(step)
    return math.prod(np.broadcast_shapes(*map(np.shape, operands))) if op in _BROADCASTING else 0


def can_fold(op: Op) -> bool:
    return op in _FUNCTIONS


def fold(op: Op, operands: Sequence[Any], dtype: np.dtype[Any]) -> Array | None:
    if not _size(op, operands) <= max(_MAX_ELEMENTS, *map(np.size, operands)):
        return None
    with np.errstate(all="ignore"):
        result = _FUNCTIONS[op](*operands)
        return None if result is None else np.asarray(result).astype(dtype, copy=False)

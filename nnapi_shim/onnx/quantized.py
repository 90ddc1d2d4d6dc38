"""Has the operations between a dequantisation and a quantisation work on the stored numbers.

Every mapping writes floats. When their result is quantised, the last operation is written again on
what its operands were dequantised from. Nothing then reads the first, and it is never run.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.values import MOVES, Value, emit, writer
from nnapi_shim.tflite.model.constants import Dequantized
from nnapi_shim.tflite.model.graph import Tensor, constant
from nnapi_shim.tflite.model.refusals import Unsupported

# With the axis of the filter along which the output channels run.
_PRODUCTS = dict.fromkeys((Op.CONV_2D, Op.GROUPED_CONV_2D, Op.TRANSPOSE_CONV_2D), 0)
_PRODUCTS |= {Op.FULLY_CONNECTED: 0, Op.DEPTHWISE_CONV_2D: 3}
# These give a result of any scale. Standard NNAPI has the second kind only for certain scales.
_RESCALING = {Op.ADD, Op.SUB, Op.CONCATENATION, Op.BATCH_MATMUL, Op.HARD_SWISH}
_RESCALING_IF_EXTENDED = {Op.MUL, Op.MEAN, Op.LOGISTIC, Op.TANH, Op.GELU}
# Rounding before one of these is the same as rounding after it.
_COMMUTING = MOVES | {Op.RELU, Op.RELU6}
_MAX_COMMUTED = 4


def dequantize(stored: Value, dtype: np.dtype[Any]) -> Value:
    """A constant is widened only if something reads it as floats."""
    if stored.is_constant and dtype == np.float32:
        real = Value(Tensor(dtype, stored.tensor.shape, load=Dequantized(stored.tensor)))
    else:
        real = emit(Op.DEQUANTIZE, stored, like=dtype)
    real.stored = stored
    return real


def quantize(x: Value, like: Tensor) -> Value:
    """`like` is int8, with one scale."""
    if x.stored and is_alike(x.stored.tensor, like):
        return x.stored
    ties_to_even = not writer().is_standard
    return _requantized(x, like) or emit(Op.QUANTIZE, x, like=like, dialect=ties_to_even)


def is_alike(a: Tensor, b: Tensor) -> bool:
    return (a.dtype, a.scales, a.zero_points) == (b.dtype, b.scales, b.zero_points)


def move(op: Op, x: Value, *others: Any, **options: Any) -> Value:
    """Emits one of MOVES, on the quantised tensor that x stands for if there is one."""
    stored = x.stored
    if stored and len(stored.tensor.scales) == 1 and (x.is_float or op != Op.PAD):
        return (dequantize if x.is_float else as_integers)(
            emit(op, stored, *others, **options), x.dtype
        )
    if stored and op in (Op.TRANSPOSE, Op.RESHAPE) and isinstance(others[0], np.ndarray):
        moved = emit(op, stored, *others, **options)
        axis = _moved_axis(op, stored.tensor, moved.tensor, others[0])
        if moved.is_constant and axis is not None:
            moved.tensor.axis = axis
            return dequantize(moved, x.dtype)
    return emit(op, x, *others, **options)


def _moved_axis(op: Op, old: Tensor, new: Tensor, order: Any) -> int | None:
    """Where the scales of a constant run afterwards."""
    if op == Op.TRANSPOSE:
        return list(order).index(old.axis)
    places = [(math.prod(new.shape[:axis]), size) for axis, size in enumerate(new.shape)]
    place = math.prod(old.shape[: old.axis]), old.shape[old.axis]
    return places.index(place) if place in places else None


def _has_one_scale(x: Value) -> bool:
    return x.stored is not None and len(x.stored.tensor.scales) == 1


def _requantized(x: Value, like: Tensor, depth: int = 0) -> Value | None:
    if x.call is None:
        return None
    op, given, extended, _ = x.call
    operands: Sequence[Any] | None = None
    if op in _PRODUCTS:
        operands = _product_operands(_PRODUCTS[op], *given)
    elif op in _COMMUTING and depth < _MAX_COMMUTED:
        inner = _requantized(given[0], like, depth + 1)
        operands = (inner, *given[1:]) if inner else None
    elif all(_has_one_scale(each) for each in given if isinstance(each, Value)):
        needs_extension = op in _RESCALING_IF_EXTENDED
        keeps_scale = op == Op.AVERAGE_POOL_2D and is_alike(given[0].stored.tensor, like)
        if op in _RESCALING or keeps_scale or (needs_extension and not writer().is_standard):
            operands = [each.stored if isinstance(each, Value) else each for each in given]
            extended = extended or needs_extension
    return emit(op, *operands, like=like, rank=x.rank, extended=extended) if operands else None


def _product_operands(
    axis: int, image: Value, weights: Value, bias: Value, *others: Any
) -> Sequence[Any] | None:
    if not (image.stored and _has_one_scale(image) and weights.stored and bias.is_constant):
        return None
    steps = weights.stored.tensor
    is_plain = len(steps.scales) == 1
    has_channels = steps.axis == axis and not (writer().is_standard and steps.rank == 2)
    scale = image.stored.tensor.scale
    sums = np.rint(bias.value / (np.array(steps.scales, np.float64) * scale))
    if not ((is_plain or has_channels) and (abs(sums) < 2**31).all()):
        return None
    bias = Value(constant(sums.astype(np.int32), scale * steps.scale))
    return image.stored, weights.stored, bias, *others


def as_int8(x: Value, like: Tensor) -> Value:
    """An int8 or uint8 tensor as stored numbers of an int8 type. Those of uint8 go down by 128."""
    if (count := len(like.scales)) > 1 and x.shape[like.axis] != count:
        raise Unsupported(f"it has {count} scales for axis {like.axis} of {list(x.shape)}")
    if x.stored and is_alike(x.stored.tensor, like):
        return x.stored
    if x.is_constant:
        signed = x.value if x.dtype == np.int8 else x.value ^ np.uint8(128)
        return Value(like.with_value(np.asarray(signed).view(np.int8)))
    if x.dtype == np.int8:
        return emit(Op.CAST, x, like=like, extended=True)
    return emit(Op.QUANTIZE, emit(Op.CAST, x, like=_unsigned(like), extended=True), like=like)


def as_integers(stored: Value, dtype: np.dtype[Any]) -> Value:
    """Undoes `as_int8`."""
    x = stored if dtype == np.int8 else emit(Op.QUANTIZE, stored, like=_unsigned(stored.tensor))
    integers = emit(Op.CAST, x, like=dtype, extended=True)
    integers.stored = stored
    return integers


def _unsigned(signed: Tensor) -> Tensor:
    return replace(signed, dtype=np.dtype(np.uint8), zero_points=(signed.zero_point + 128,))

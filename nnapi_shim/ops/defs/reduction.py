"""Operations that combine the elements along axes."""

import math
from functools import partial

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics import reductions
from nnapi_shim.numerics.functions import truncated_quotient, truth
from nnapi_shim.numerics.quantization import real
from nnapi_shim.numerics.quantized_functions import units_of
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    BOOL8,
    FLOATS,
    I32,
    I64,
    QUANT8,
    S16,
    Slot,
    dialect,
    flag,
    parameter,
)
from nnapi_shim.ops.schema.table import Op

_INPUT = Slot("input", max_rank=4)
_AXES = parameter("axes", I32, extended_types=I64)
# The extended form also takes a tensor of one element.
_AXIS = parameter("axis", extended_types=(I32, I64))


def reduced_axes(call: Call) -> tuple[int, ...]:
    """The distinct axes, made non-negative. TFLite ignores the axes of a scalar."""
    rank = call.input.rank
    call.require(call.extended or np.ndim(call.axes) == 1, "axes", "must have rank 1")
    axes = np.ravel(call.axes).tolist() if rank else []
    within = all(-rank <= axis < rank for axis in axes)
    call.require(within, "axes", f"must be axes of a tensor of rank {rank}")
    return tuple(sorted({axis % rank for axis in axes}))


def single_axis(call: Call) -> int:
    """The axis, made non-negative. A form without `axis` takes the last."""
    rank, given = call.input.rank, call.operand("axis")
    call.require(given is None or given.size == 1, "axis", "must have one element")
    axis = -1 if given is None else int(given.array.item())
    call.require(-rank <= axis < rank, "axis", f"is not an axis of a tensor of rank {rank}")
    return int(axis % rank)


def _reduced_shape(call: Call) -> Shape:
    axes, sizes = reduced_axes(call), enumerate(call.input.shape)
    if call.keep_dims > 0:
        return tuple(1 if axis in axes else size for axis, size in sizes)
    return tuple(size for axis, size in sizes if axis not in axes)


def _sum(call: Call) -> Array:
    x, axes = call.input, reduced_axes(call)
    if not x.type.is_quantized:
        return np.asarray(real(x).sum(axes))
    if not x.size:  # TFLite stores 0, whatever the zero point.
        return np.zeros(call.output.shape, np.int64)
    return np.asarray(units_of(x).sum(axes) * x.type.scale)  # Keeps a tie between units exact.


def _mean(call: Call) -> Array:
    total = _sum(call)
    count = math.prod(call.input.shape[axis] for axis in reduced_axes(call))
    if total.dtype.kind == "f":
        return np.asarray(total / count)
    return truncated_quotient(total, np.array(count))


def _extreme(largest: bool, call: Call) -> Array:
    return reductions.extreme(real(call.input), reduced_axes(call), largest)


Op(
    code=OperationCode.MEAN,
    types=FLOATS + QUANT8,
    extended_types=(S16, I32, I64),
    inputs=(_INPUT, _AXES, parameter("keep_dims")),
    shape=_reduced_shape,
    reference=_mean,
)

_REDUCTION = partial(Op, inputs=(_INPUT, _AXES, flag("keep_dims")), shape=_reduced_shape)
_ARITHMETIC = partial(_REDUCTION, types=FLOATS, extended_types=(I32, I64))
_ARITHMETIC(code=OperationCode.REDUCE_SUM, extended_types=(*QUANT8, S16, I32, I64), reference=_sum)
_ARITHMETIC(
    code=OperationCode.REDUCE_PROD, reference=lambda call: real(call.input).prod(reduced_axes(call))
)
_EXTREME = partial(_REDUCTION, types=FLOATS + QUANT8, extended_types=(S16, I32, I64))
_EXTREME(code=OperationCode.REDUCE_MAX, reference=partial(_extreme, True))
_EXTREME(code=OperationCode.REDUCE_MIN, reference=partial(_extreme, False))
_LOGICAL = partial(_REDUCTION, types=(BOOL8,))
_LOGICAL(
    code=OperationCode.REDUCE_ANY, reference=lambda call: truth(call.input).any(reduced_axes(call))
)
_LOGICAL(
    code=OperationCode.REDUCE_ALL, reference=lambda call: truth(call.input).all(reduced_axes(call))
)


def _index_shape(call: Call) -> Shape:
    shape, axis = call.input.shape, single_axis(call)
    rest: Shape = shape[:axis] + shape[axis + 1 :]
    call.require(shape[axis] or 0 in rest, "input", "may not be empty along the axis")
    return rest


def _index_of(largest: bool, call: Call) -> Array:
    """Ignores NaN, except that one at index 0 wins unless `skips_leading_nan`."""
    return reductions.index_of_extreme(
        call.input.array, single_axis(call), largest, not call.skips_leading_nan
    )


_INDEX = partial(
    Op,
    types=(*FLOATS, I32, *QUANT8),
    extended_types=(S16, BOOL8),
    inputs=(Slot("input"), _AXIS, dialect("skips_leading_nan")),
    outputs=(Slot("output", I32, I64),),
    shape=_index_shape,
)
_INDEX(code=OperationCode.ARGMAX, reference=partial(_index_of, True))
_INDEX(code=OperationCode.ARGMIN, reference=partial(_index_of, False))


def shape_with_axis(call: Call) -> Shape:
    """The input's shape, once `axis` is known to be one of its axes."""
    single_axis(call)
    shape: Shape = call.input.shape
    return shape


def _cumulative_sum(call: Call) -> Array:
    x, axis = real(call.input), single_axis(call)
    return reductions.cumulative_sum(x, axis, call.exclusive, call.reverse)


Op(
    code=OperationCode.CUMSUM,
    types=(*FLOATS, I32, I64),
    inputs=(Slot("input"), _AXIS, flag("exclusive"), flag("reverse")),
    shape=shape_with_axis,
    reference=_cumulative_sum,
)

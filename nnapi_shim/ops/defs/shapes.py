"""Operations that read or change only a shape, or make a tensor of a given one."""

import math

import numpy as np

from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim.graph import Array, Element, Shape
from nnapi_shim.ops.defs.stored import (
    ANY,
    INDICES,
    NUMBERS,
    axis_of,
    integer,
    integers,
    mover,
    scalar,
    vector,
)
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    BOOL8,
    C64,
    F32,
    FLOATS,
    I32,
    I64,
    QUANT8,
    S8_CHANNEL,
    Role,
    Slot,
    float_scalar,
    parameter,
    same,
)
from nnapi_shim.ops.schema.table import Op

_SHAPE_ONLY = Slot("input", role=Role.SHAPE)
_SHAPE = integers("shape", minimum=0, extended_omittable=True)


def _unchanged(call: Call) -> Array:
    return np.asarray(call.input.array)


def _reshaped(call: Call) -> Shape:
    sizes = vector(call, "shape")
    call.require(sizes.count(-1) <= 1, "shape", "may hold -1 only once")
    count = call.input.size
    if -1 in sizes and 0 in sizes:  # As in TFLite, the other empty axes do not count.
        count = math.prod(filter(None, call.input.shape))
    known = math.prod(size for size in sizes if size > 0)
    shape = tuple(count // known if size == -1 else size for size in sizes)
    call.require(math.prod(shape) == call.input.size, "shape", f"does not fit {call.input.type}")
    return shape


mover(
    code=OperationCode.RESHAPE,
    types=NUMBERS,
    inputs=(Slot("input", max_rank=4), integers("shape", minimum=-1, extended_omittable=True)),
    shape=_reshaped,
    reference=_unchanged,
)


def _squeezed(call: Call) -> Shape:
    shape = call.input.shape
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    axes = [axis + len(shape) if axis < 0 else axis for axis in vector(call, "axes")] or ones
    call.require(set(axes) <= set(ones), "axes", f"must name axes of size 1 in {list(shape)}")
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


mover(
    code=OperationCode.SQUEEZE,
    types=FLOATS + QUANT8,
    inputs=(Slot("input", max_rank=4), integers("axes", omittable=True)),
    shape=_squeezed,
    reference=_unchanged,
)


def _expanded(call: Call) -> Shape:
    shape, axis = call.input.shape, axis_of(call, call.input.rank + 1)
    return (*shape[:axis], 1, *shape[axis:])


mover(
    code=OperationCode.EXPAND_DIMS,
    types=NUMBERS,
    inputs=(Slot("input"), integer("axis")),
    shape=_expanded,
    reference=_unchanged,
)

_STANDARD = tuple(code for code in (*ANY, S8_CHANNEL) if code <= max(QUANT8))

Op(
    code=OperationCode.RANK,
    types=_STANDARD,
    extended_types=tuple(code for code in ANY if code not in _STANDARD),
    inputs=(_SHAPE_ONLY,),
    outputs=(Slot("output", OperandCode.INT32, extended_types=I32),),
    shape=lambda call: (),
    reference=lambda call: np.array(call.input.rank),
)

Op(
    code=OperationCode.SHAPE,
    types=ANY,
    inputs=(_SHAPE_ONLY,),
    outputs=(Slot("output", INDICES),),
    shape=lambda call: (call.input.rank,),
    reference=lambda call: np.array(call.input.shape),
)

Op(
    code=OperationCode.ZEROS_LIKE,
    types=ANY,
    inputs=(_SHAPE_ONLY,),
    shape=lambda call: tuple(call.input.shape),
    reference=lambda call: np.zeros(call.input.shape, call.output.dtype),
)


def element_scalar(lead: OperandCode) -> OperandCode:
    """The scalar type for one stored element. There is none for 8 bytes, or for booleans."""
    if lead in (I64, C64, BOOL8):
        return lead
    return float_scalar(lead) if lead in FLOATS else OperandCode.INT32


def _filled(call: Call) -> Shape:
    call.require(call.value.size == 1, "value", "must have one element")
    return tuple(vector(call, "shape"))


mover(
    code=OperationCode.FILL,
    types=(*FLOATS, I32),
    inputs=(_SHAPE, Slot("value", element_scalar, extended_types=same)),
    shape=_filled,
    reference=lambda call: np.full(call.output.shape, call.value.array.reshape(())),
)


def _broadcast(call: Call, operand: str, first: Shape, second: Shape) -> Shape:
    rank = max(len(first), len(second))
    pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (first, second)), strict=True))
    fits = all(a == b or 1 in (a, b) for a, b in pairs)
    call.require(fits, operand, f"does not broadcast with {list(first)}")
    return tuple(b if a == 1 else a for a, b in pairs)


def _broadcast_to(call: Call) -> Shape:
    shape = tuple(vector(call, "shape"))
    fits = _broadcast(call, "shape", call.input.shape, shape) == shape
    call.require(fits, "shape", f"is smaller than {list(call.input.shape)}")
    return shape


mover(
    code=OperationCode.BROADCAST_TO,
    inputs=(Slot("input"), _SHAPE),
    shape=_broadcast_to,
    reference=lambda call: np.broadcast_to(call.input.array, call.output.shape),
)


def _broadcast_args(call: Call) -> Shape:
    return _broadcast(call, "second", tuple(vector(call, "first")), tuple(vector(call, "second")))


Op(
    code=OperationCode.BROADCAST_ARGS,
    types=INDICES,
    inputs=[parameter(name, same, extended_omittable=True) for name in ("first", "second")],
    shape=lambda call: (len(_broadcast_args(call)),),
    reference=lambda call: np.array(_broadcast_args(call)),
)


def _range_shape(call: Call) -> Shape:
    start, limit, step = (scalar(call, name) for name in ("start", "limit", "step"))
    heads_there = (start <= limit and step > 0) or (start >= limit and step < 0)
    call.require(heads_there, "step", f"does not lead from {start} to {limit}")
    if call.output.element is not Element.FLOAT32:
        return (-((start - limit) // step),)
    with np.errstate(all="ignore"):
        count = np.ceil((np.float32(limit) - np.float32(start)) / np.float32(step))
    call.require(np.isfinite(count), "limit", "gives an endless range")
    return (int(count),)


def _range(call: Call) -> Array:
    """A running sum, whose float32 rounding errors build up as TFLite's do."""
    steps = np.full(call.output.shape, scalar(call, "step"), call.output.dtype)
    steps[0] = scalar(call, "start")
    return np.cumsum(steps, dtype=steps.dtype)


Op(
    code=OperationCode.RANGE,
    types=(F32, *INDICES),
    inputs=[parameter(name, same) for name in ("start", "limit", "step")],
    shape=_range_shape,
    reference=_range,
)

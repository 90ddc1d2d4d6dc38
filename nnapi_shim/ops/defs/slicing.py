"""Operations that take a box out of a tensor, or put one in."""

import itertools

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, ExecutionError, Shape, with_size
from nnapi_shim.ops.defs.stored import (
    INDICES,
    NUMBERS,
    axis_of,
    integer,
    integers,
    mover,
    vector,
)
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import FLOATS, QUANT8, Slot, dialect, flag, parameter, trailing


def slice_corner(call: Call) -> list[int] | None:
    """Where SLICE begins, or None if that is only known at run time."""
    begin, rank = call.operand("begin"), call.input.rank
    assert begin is not None
    call.require(begin.rank == 1 or call.extended, "begin", "must have rank 1")
    call.require(begin.size == rank, "begin", f"must have {rank} elements")
    return None if not begin.is_constant else vector(call, "begin")


def _has_fixed_size(call: Call) -> bool:
    return call.size is not None and -1 not in np.ravel(call.size)


def _slice_shape(call: Call) -> Shape:
    shape = call.input.shape
    sizes, begins = vector(call, "size", len(shape)), slice_corner(call) or [0] * len(shape)
    sizes = [n - b if size == -1 else size for n, b, size in zip(shape, begins, sizes, strict=True)]
    inside = all(0 <= b <= b + size <= n for n, b, size in zip(shape, begins, sizes, strict=True))
    call.require(inside, "begin", f"with sizes {sizes} reaches outside {list(shape)}")
    return tuple(sizes)


def _box(begins: list[int], sizes: Shape) -> tuple[slice, ...]:
    return tuple(slice(begin, begin + size) for begin, size in zip(begins, sizes, strict=True))


def _slice(call: Call) -> Array:
    return np.asarray(call.input.array[_box(vector(call, "begin"), _slice_shape(call))])


mover(
    code=OperationCode.SLICE,
    types=NUMBERS,
    inputs=(
        Slot("input"),
        integers("begin", is_data=_has_fixed_size),
        integers("size", minimum=-1),
    ),
    shape=_slice_shape,
    reference=_slice,
)


class Cut(NamedTuple):
    """What STRIDED_SLICE does to one axis."""

    indices: range | None  # Of an axis of the input. None for a new axis.
    kept: bool = True


def _cut(call: Call, entry: int, size: int, begin: int, end: int, stride: int) -> Cut:
    call.require(stride != 0, "strides", "may not hold 0")
    begin_masked, end_masked, shrunk = (
        mask >> entry & 1 for mask in (call.begin_mask, call.end_mask, call.shrink_mask)
    )
    start = range(size)[None if begin_masked else begin :: stride].start
    indices = range(size)[None if begin_masked else begin : None if end_masked else end : stride]
    if call.end_is_offset and not shrunk:
        indices = range(start, start + end, stride)
        inside = not indices or (indices[0] in range(size) and indices[-1] in range(size))
        call.require(inside, "end", f"reaches outside an axis of size {size}")
    if not shrunk:
        return Cut(indices)
    if call.shrinks_at_begin:  # The end is ignored, and an index past the last is the last.
        indices = range(size)[min(start, size - 1) :][:1]
    call.require(stride > 0 and len(indices) == 1, "shrink_mask", f"needs one index in {entry}")
    return Cut(indices, kept=False)


def cuts(call: Call) -> list[Cut]:
    """The slice as Python would write it: entries may be new axes, and one may be an ellipsis."""
    strides = vector(call, "strides", None if call.extended else call.input.rank)
    count = len(strides)
    begins, ends = vector(call, "begin", count), vector(call, "end", count)
    ellipses = [entry for entry in range(count) if call.ellipsis_mask >> entry & 1]
    call.require(len(ellipses) <= 1, "ellipsis_mask", "may name only one entry")
    new = [e for e in range(count) if call.new_axis_mask >> e & 1 and e not in ellipses]
    unnamed = call.input.rank - (count - len(new) - len(ellipses))
    call.require(unnamed >= 0, "strides", "has more entries than the input has axes")

    sizes = iter(call.input.shape)
    result = []
    for entry, bounds in enumerate(zip(begins, ends, strides, strict=True)):
        if entry in ellipses:
            result += [Cut(range(size)) for size in itertools.islice(sizes, unnamed)]
        else:
            result.append(Cut(None) if entry in new else _cut(call, entry, next(sizes), *bounds))
    return result + [Cut(range(size)) for size in sizes]


def _strided_shape(call: Call) -> Shape:
    return tuple(1 if cut.indices is None else len(cut.indices) for cut in cuts(call) if cut.kept)


def _strided_slice(call: Call) -> Array:
    indices = [cut.indices for cut in cuts(call) if cut.indices is not None]
    return np.asarray(call.input.array[np.ix_(*indices)])


mover(
    code=OperationCode.STRIDED_SLICE,
    types=FLOATS + QUANT8,
    inputs=(
        Slot("input", max_rank=4),
        *map(integers, ("begin", "end", "strides")),
        *map(parameter, ("begin_mask", "end_mask", "shrink_mask")),
        trailing(
            parameter("ellipsis_mask", default=0),
            parameter("new_axis_mask", default=0),
            flag("end_is_offset"),
            extended_only=True,
        ),
        dialect("shrinks_at_begin"),
    ),
    shape=_strided_shape,
    reference=_strided_slice,
)


def split_sizes(call: Call) -> tuple[int, list[int]]:
    """The axis that SPLIT, SPLIT_V or UNPACK cuts, and the size of each part along it."""
    axis = axis_of(call, call.input.rank)
    total, count = call.input.shape[axis], len(call.outputs)
    if call.node.op.code == OperationCode.SPLIT_V:
        sizes = vector(call, "sizes", count)
        call.require(sizes.count(-1) <= 1, "sizes", "may hold -1 only once")
        rest = max(total - sum(sizes) - 1, 0)
        sizes = [rest if size == -1 else size for size in sizes]
    elif call.node.op.code == OperationCode.SPLIT:
        call.require(call.count == count, "count", f"must be the number of outputs, {count}")
        sizes = [total // count] * count
    else:
        sizes = [1] * count
    call.require(sum(sizes) == total, "input", f"cannot be cut into {sizes[:16]} on axis {axis}")
    return axis, sizes


def _split_shapes(call: Call) -> list[Shape]:
    axis, sizes = split_sizes(call)
    if call.node.op.code == OperationCode.UNPACK:
        return [with_size(call.input.shape, axis)] * len(sizes)
    return [with_size(call.input.shape, axis, size) for size in sizes]


def _split(call: Call) -> list[Array]:
    axis, sizes = split_sizes(call)
    return np.split(call.input.array, np.cumsum(sizes[:-1], dtype=int), axis)


for _code, _parameters in {
    OperationCode.SPLIT: (integer("axis"), parameter("count")),
    OperationCode.SPLIT_V: (integers("sizes", minimum=-1), integer("axis")),
    OperationCode.UNPACK: (integer("axis"),),
}.items():
    mover(
        code=_code,
        types=NUMBERS,
        inputs=(Slot("input"), *_parameters),
        outputs=(Slot("outputs", repeated=1),),
        shape=_split_shapes,
        reference=_split,
    )


class Move(NamedTuple):
    """An axis on which DYNAMIC_SLICE takes `size` elements, with `places` valid starts."""

    size: int
    step: int
    places: int


def moving_axes(call: Call) -> dict[int, Move]:
    """The axes that are sliced. One that is left off, or has a size of -1, is taken whole."""
    call.require(call.begin.rank == 1, "begin", "must have rank 1")
    count = call.begin.size
    call.require(count <= call.input.rank, "begin", "has more entries than the input has axes")
    entries = zip(vector(call, "size", count), vector(call, "steps", count), strict=True)
    moving = {}
    for axis, (size, step) in enumerate(entries):
        if size >= 0:
            places = call.input.shape[axis] - (size - 1) * step
            call.require(places > 0, "size", f"does not fit in {list(call.input.shape)}")
            moving[axis] = Move(size, step, places)
    return moving


def _dynamic_shape(call: Call) -> Shape:
    moving = moving_axes(call)
    return tuple(moving[a].size if a in moving else n for a, n in enumerate(call.input.shape))


def _dynamic_slice(call: Call) -> Array:
    result: Array = call.input.array
    for axis, move in moving_axes(call).items():
        begin = int(call.begin.array[axis])
        if call.saturates:
            begin += result.shape[axis] if begin < 0 else 0
            begin = min(max(begin, 0), move.places - 1)
        elif not 0 <= begin < move.places:
            raise ExecutionError(str(call.error("begin", "holds an index out of range")))
        result = result.take(begin + move.step * np.arange(move.size), axis)
    return result


# A slice whose beginning cannot change its shape, so that one plan serves every beginning.
mover(
    code=OperationCode.DYNAMIC_SLICE,
    inputs=(
        Slot("input"),
        Slot("begin", INDICES),
        integers("size", minimum=-1),
        integers("steps", minimum=1),
        # A negative beginning counts from the end, and one out of range is clamped.
        trailing(flag("saturates")),
    ),
    shape=_dynamic_shape,
    reference=_dynamic_slice,
)


def _updated_shape(call: Call) -> Shape:
    shape, update = call.input.shape, call.update.shape
    fits = len(update) == len(shape) and all(map(int.__le__, update, shape))
    call.require(fits, "update", f"does not fit in {list(shape)}")
    call.require(call.begin.size == len(shape), "begin", f"must have {len(shape)} elements")
    return tuple(shape)


def _update(call: Call) -> Array:
    """A box that would reach outside is moved back in."""
    room = np.subtract(call.input.shape, call.update.shape)
    begins = np.clip(call.begin.array.ravel(), 0, room).tolist()
    result = np.array(call.input.array)
    result[_box(begins, call.update.shape)] = call.update.array
    return result


mover(
    code=OperationCode.DYNAMIC_UPDATE_SLICE,
    inputs=(Slot("input"), Slot("update"), Slot("begin", INDICES)),
    shape=_updated_shape,
    reference=_update,
)

"""Operations between a dense tensor and the coordinates of some of its elements."""

import math

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.ops.defs.gathering import checked, indexed_shape, positions
from nnapi_shim.ops.defs.stored import INDICES, axis_of, integer, integers, mover, scalar, vector
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import BOOL8, F32, I32, I64, QUANT8, Slot, parameter
from nnapi_shim.ops.schema.table import Op

_INDICES = Slot("indices", INDICES)
_SHAPE = integers("shape", minimum=0)


def _scattered_shape(call: Call) -> Shape:
    shape = tuple(vector(call, "shape"))
    slices = indexed_shape(call, shape)
    call.require(call.updates.shape == slices, "updates", f"must have the shape {list(slices)}")
    return shape


def _scatter_nd(call: Call) -> Array:
    """Updates of one element add up, as stored values."""
    shape, depth = call.output.shape, call.indices.shape[-1]
    result = np.zeros((math.prod(shape[:depth]), math.prod(shape[depth:])), call.output.dtype)
    updates = call.updates.array.reshape(-1, result.shape[1])
    np.add.at(result, positions(call, shape[:depth]), updates)
    return result


mover(
    code=OperationCode.SCATTER_ND,
    types=(F32, *QUANT8, *INDICES, BOOL8),
    extended_types=(),
    inputs=(_INDICES, Slot("updates"), _SHAPE),
    shape=_scattered_shape,
    reference=_scatter_nd,
)


def scatter_box(call: Call) -> Shape:
    """What one update covers: 1 on the indexed axes, and on the others its own sizes, from 0."""
    rank, (*places, depth) = call.input.rank, call.indices.shape
    axes = vector(call, "axes", depth)
    call.require(len({*axes} & {*range(rank)}) == depth > 0, "axes", "must be distinct axes")
    own, sizes = call.updates.shape[: len(places)], list(call.updates.shape[len(places) :])
    fits = list(own) == places and len(sizes) == rank - depth
    call.require(fits, "updates", f"must have the sizes {places}, and then {rank - depth} more")
    box = tuple(1 if axis in axes else sizes.pop(0) for axis in range(rank))
    fits = all(box[axis] <= call.input.shape[axis] for axis in range(rank) if axis not in axes)
    call.require(fits, "updates", f"do not fit in {list(call.input.shape)}")
    return box


def _scatter_shape(call: Call) -> Shape:
    call.require(call.indices.rank > 0, "indices", "must have an axis for the coordinates")
    scatter_box(call)
    return tuple(call.input.shape)


def _scatter(call: Call) -> Array:
    """The last update of an element wins. One that is out of range is dropped."""
    result, axes, box = np.array(call.input.array), vector(call, "axes"), scatter_box(call)
    for place in np.ndindex(call.indices.shape[:-1]):
        corner = dict(zip(axes, call.indices.array[place].tolist(), strict=True))
        if all(0 <= index < result.shape[axis] for axis, index in corner.items()):
            at = tuple(corner.get(axis, slice(size)) for axis, size in enumerate(box))
            result[at] = call.updates.array[place]
    return result


# `indices` are [..., K] coordinates on the K `axes`. `updates` are [..., the other axes].
mover(
    code=OperationCode.SCATTER,
    inputs=(Slot("input"), _INDICES, Slot("updates"), integers("axes", minimum=0)),
    shape=_scatter_shape,
    reference=_scatter,
)


def sparse_count(call: Call) -> int:
    """The indices are [count, rank], or of a lower rank for a vector."""
    return int(call.indices.shape[0]) if call.indices.rank else 1


def _dense_shape(call: Call) -> Shape:
    call.require(call.indices.rank <= 2, "indices", "must have a rank of at most 2")
    shape = tuple(vector(call, "shape", call.indices.shape[1] if call.indices.rank == 2 else 1))
    count = sparse_count(call)
    call.require(call.values.shape in ((), (count,)), "values", f"must be one or {count}")
    call.require(call.default.size == 1, "default", "must have one element")
    return shape


def _sparse_to_dense(call: Call) -> Array:
    shape = call.output.shape
    result = np.full(shape, call.default.array.reshape(()))
    coordinates = checked(call, "indices", shape).reshape(sparse_count(call), len(shape))
    result[tuple(coordinates.T)] = call.values.array
    return result


mover(
    code=OperationCode.SPARSE_TO_DENSE,
    inputs=(_INDICES, _SHAPE, Slot("values"), Slot("default")),
    shape=_dense_shape,
    reference=_sparse_to_dense,
)


def _one_hot_shape(call: Call) -> Shape:
    for name in ("on", "off"):
        call.require(getattr(call, name).size == 1, name, "must have one element")
    shape, axis = call.indices.shape, axis_of(call, call.indices.rank + 1)
    return (*shape[:axis], scalar(call, "depth"), *shape[axis:])


def _one_hot(call: Call) -> Array:
    """An index out of range is no error: it turns nothing on."""
    hot = call.indices.array[..., np.newaxis] == np.arange(scalar(call, "depth"))
    values = np.where(hot, call.on.array.reshape(()), call.off.array.reshape(()))
    return np.moveaxis(values, -1, axis_of(call, values.ndim))


mover(
    code=OperationCode.ONE_HOT,
    inputs=(_INDICES, integer("depth", minimum=0), Slot("on"), Slot("off"), parameter("axis")),
    shape=_one_hot_shape,
    reference=_one_hot,
)


def _where(call: Call) -> list[Array]:
    found = np.argwhere(call.input.array)
    padded = np.zeros(call.coordinates.shape, np.int64)
    padded[: len(found)] = found
    return [padded, np.array(found.shape)]


# The coordinates are padded to a static shape. `extent` is the size to SLICE.
Op(
    code=OperationCode.WHERE,
    types=(BOOL8,),
    inputs=(Slot("input"),),
    outputs=(Slot("coordinates", I64), Slot("extent", I32)),
    shape=lambda call: [(call.input.size, call.input.rank), (2,)],
    reference=_where,
)

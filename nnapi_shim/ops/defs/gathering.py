"""Operations that read elements at indices which are data."""

import math

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, ExecutionError, Shape
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.numerics.reductions import ranking, search
from nnapi_shim.ops.defs.stored import INDICES, NUMBERS, axis_of, integer, mover, scalar
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import F32, I32, I64, S16, U8, Slot, dialect, parameter, trailing


def checked(call: Call, name: str, limits: int | Shape) -> Array:
    """The indices in a slot, each of which must be below its limit and not negative."""
    indices: Array = getattr(call, name).array
    if ((indices < 0) | (indices >= np.array(limits, np.int64))).any():
        raise ExecutionError(str(call.error(name, f"holds an index out of range of {limits}")))
    return indices


def gather_axes(call: Call) -> tuple[int, int]:
    """How many leading axes the input and the indices share, and the axis that is indexed."""
    axis = axis_of(call, call.input.rank)
    shared = call.batch_axes + call.indices.rank if call.batch_axes < 0 else call.batch_axes
    call.require(0 <= shared <= min(axis, call.indices.rank), "batch_axes", "is out of range")
    return shared, axis


def _gathered_shape(call: Call) -> Shape:
    shared, axis = gather_axes(call)
    shape, indices = call.input.shape, call.indices.shape
    call.require(indices[:shared] == shape[:shared], "indices", f"must begin as {list(shape)} does")
    return (*shape[:axis], *indices[shared:], *shape[axis + 1 :])


def _gather(call: Call) -> Array:
    shared, axis = gather_axes(call)
    indices = checked(call, "indices", call.input.shape[axis])
    batches = np.ndindex(call.input.shape[:shared])
    return np.array([call.input.array[i].take(indices[i], axis - shared) for i in batches])


mover(
    code=OperationCode.GATHER,
    types=NUMBERS,
    inputs=(
        Slot("input"),
        parameter("axis"),
        Slot("indices", I32, extended_types=I64),
        trailing(parameter("batch_axes", default=0), extended_only=True),
    ),
    shape=_gathered_shape,
    reference=_gather,
)


def indexed_shape(call: Call, shape: Shape) -> Shape:
    """The shape of what the coordinates in the slot `indices` pick from `shape`."""
    indices = call.indices.shape
    fits = len(indices) > 0 and indices[-1] <= len(shape)
    call.require(fits, "indices", f"must end in an axis of at most {len(shape)} coordinates")
    return (*indices[:-1], *shape[indices[-1] :])


def positions(call: Call, limits: Shape) -> Array:
    """The flat position in `limits` of each set of coordinates in the slot `indices`."""
    strides = np.array(contiguous_strides(limits), np.int64)
    return np.asarray(checked(call, "indices", limits) @ strides).ravel()


def _gather_nd(call: Call) -> Array:
    shape, depth = call.input.shape, call.indices.shape[-1]
    slices = call.input.array.reshape(math.prod(shape[:depth]), math.prod(shape[depth:]))
    return np.asarray(slices[positions(call, shape[:depth])])


mover(
    code=OperationCode.GATHER_ND,
    inputs=(Slot("input"), Slot("indices", INDICES)),
    shape=lambda call: indexed_shape(call, call.input.shape),
    reference=_gather_nd,
)


def _looked_up_shape(call: Call, least_rank: int = 2) -> Shape:
    call.require(call.lookups.rank == 1, "lookups", "must have rank 1")
    call.require(call.table.rank >= least_rank, "table", f"must have rank {least_rank} or more")
    return (call.lookups.size, *call.table.shape[1:])


mover(
    code=OperationCode.EMBEDDING_LOOKUP,
    types=NUMBERS,
    inputs=(Slot("lookups", I32), Slot("table")),
    shape=_looked_up_shape,
    reference=lambda call: call.table.array[checked(call, "lookups", call.table.shape[0])],
)


def _hashtable_shapes(call: Call) -> list[Shape]:
    shape = _looked_up_shape(call, least_rank=1)
    call.require(call.keys.shape == call.table.shape[:1], "keys", "must have one for each row")
    return [shape, shape[:1]]


def _hashtable_lookup(call: Call) -> list[Array]:
    """A missing key gives a row of stored zeros, whatever the zero point."""
    rows, hits = search(call.keys.array, call.lookups.array)
    found = np.zeros(call.output.shape, call.output.dtype)
    found[hits] = call.table.array[rows[hits]]
    return [found, hits]


mover(
    code=OperationCode.HASHTABLE_LOOKUP,
    types=(F32, I32, U8),
    inputs=(Slot("lookups", I32), Slot("keys", I32), Slot("table")),
    outputs=(Slot("output"), Slot("hits", U8)),
    shape=_hashtable_shapes,
    reference=_hashtable_lookup,
)


def sequence_axes(call: Call) -> tuple[int, int]:
    rank = call.input.rank
    batch, sequence = call.axis("batch_axis", rank), call.axis("sequence_axis", rank)
    call.require(batch != sequence, "batch_axis", "may not be the sequence's axis")
    return batch, sequence


def _sequences_shape(call: Call) -> Shape:
    count = call.input.shape[sequence_axes(call)[0]]
    call.require(call.lengths.shape == (count,), "lengths", f"must have the shape [{count}]")
    return tuple(call.input.shape)


def _reverse_sequences(call: Call) -> Array:
    result = np.array(call.input.array)
    sequences = np.moveaxis(result, sequence_axes(call), (0, 1))
    lengths = checked(call, "lengths", sequences.shape[1] + 1)
    for sequence, length in zip(sequences, lengths, strict=True):
        sequence[:length] = sequence[:length][::-1].copy()
    return result


mover(
    code=OperationCode.REVERSE_SEQUENCE,
    inputs=(
        Slot("input"),
        Slot("lengths", INDICES),
        parameter("sequence_axis"),
        parameter("batch_axis"),
    ),
    shape=_sequences_shape,
    reference=_reverse_sequences,
)


def _top_shapes(call: Call) -> list[Shape]:
    call.require(call.input.rank, "input", "may not have rank 0")
    *rows, size = call.input.shape
    k, least = scalar(call, "k"), 0 if call.extended else 1
    call.require(least <= k <= size, "k", f"must be from {least} to {size}")
    return [(*rows, k)] * 2


def _top_k(call: Call) -> list[Array]:
    """Of equal elements the later comes first, unless `earlier_first`. NaN is the smallest."""
    x = call.input.array
    indices = ranking(x, earlier_first=call.earlier_first)[..., : scalar(call, "k")]
    return [np.take_along_axis(x, indices, -1), indices]


mover(
    code=OperationCode.TOPK_V2,
    types=NUMBERS,
    extended_types=(I64, S16),
    inputs=(Slot("input"), integer("k"), dialect("earlier_first")),
    outputs=(Slot("output"), Slot("indices", I32)),
    shape=_top_shapes,
    reference=_top_k,
)

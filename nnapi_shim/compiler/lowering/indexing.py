"""Operations that address elements by data, and those that a table of indices serves best."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnapi_shim._enums import BinaryFunction, OperationCode, ReduceFunction
from nnapi_shim.compiler.lowering import compose
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.compiler.lowering.compose import binary
from nnapi_shim.compiler.lowering.movement import crop, stored_as
from nnapi_shim.graph import (
    Array,
    Element,
    PerAxis,
    PerTensor,
    Shape,
    Tensor,
    TensorType,
    with_size,
)
from nnapi_shim.graph.constant import unpack_bits
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.numerics import quantization
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs.gathering import gather_axes, sequence_axes
from nnapi_shim.ops.defs.padding import mirrored_indices
from nnapi_shim.ops.defs.scattering import scatter_box, sparse_count
from nnapi_shim.ops.defs.slicing import moving_axes, slice_corner
from nnapi_shim.ops.defs.stored import axis_of, vector
from nnapi_shim.primitives.elementwise import Lut, every_value
from nnapi_shim.primitives.indexing import (
    Gather,
    NonZero,
    RavelIndex,
    ReversedPrefixes,
    Scatter,
    Search,
    TopK,
)
from nnapi_shim.primitives.movement import DynamicSlice, DynamicUpdateSlice


def gather(
    b: Builder, x: Tensor, indices: Tensor, axis: int, shared: int = 0, missing: int | None = None
) -> Tensor:
    """`x` indexed on one axis. The first `shared` axes of `x` and `indices` go together."""
    table, picks_few = quantization.stored_form(x), indices.size < x.shape[axis]
    is_plain = missing is None and not shared
    if (
        table is not x
        and picks_few
        and is_plain
        and (rows := _gather_stored(b, table, indices, axis))
    ):
        return b.convert(rows, x.type)
    return _gather_slices(b, x, indices, axis, shared, missing)


def _gather_stored(b: Builder, table: Tensor, indices: Tensor, axis: int) -> Tensor | None:
    """Rows of a table in the format that the model has it in, so that only they are converted."""
    scales = table.type.quantization
    is_by_row = isinstance(scales, PerAxis) and scales.axis == axis == 0
    if not (is_by_row or isinstance(scales, PerTensor | None)):
        return None
    units = replace(table.type, quantization=PerTensor(1.0)) if is_by_row else table.type
    if table.element.bits >= 8:
        rows = _gather_slices(b, b.retype(table, units), indices, axis)
    elif axis < table.rank - 1 and table.shape[-1] * table.element.bits % 8 == 0:
        shape = with_size(table.shape, table.rank - 1, table.shape[-1] * table.element.bits // 8)
        packed = _gather_slices(b, b.retype(table, TensorType.of(np.uint8, shape)), indices, axis)
        rows = _unpacked(b, packed, units)
    else:
        return None
    if not is_by_row:
        return rows
    by_row = _gather_slices(b, Tensor.of(quantization.scales(table.type)), indices, axis)
    return binary(b, BinaryFunction.MUL, b.real(rows), by_row)


def _unpacked(b: Builder, packed: Tensor, of: TensorType) -> Tensor:
    """Each byte as its elements, through a table."""
    count = 8 // of.element.bits
    table = unpack_bits(every_value(packed.type).array, of.dtype, of.element.bits)
    groups = b.add(Lut(), [packed, Tensor.of(table.view(f"u{count}"))])
    shape = (*packed.shape[:-1], count * packed.shape[-1])
    return b.retype(groups, TensorType(Element.of(of.dtype), shape, of.quantization))


def _gather_slices(
    b: Builder, x: Tensor, indices: Tensor, axis: int, shared: int = 0, missing: int | None = None
) -> Tensor:
    groups = (x.shape[:shared], x.shape[shared:axis], x.shape[axis + 1 :], indices.shape[shared:])
    batches, outer, inner, count = map(math.prod, groups)
    table = b.reshape(x, (batches, outer, x.shape[axis], inner))
    inputs = [table, b.reshape(indices, (batches, count))]
    result = b.add(Gather(missing), inputs)
    return b.reshape(result, with_size(x.shape, axis, *indices.shape[shared:]))


def take(b: Builder, x: Tensor, indices: Array, axis: int) -> Tensor:
    """`x` at constant indices on one axis."""
    if np.array_equal(indices, np.arange(x.shape[axis])):
        return x
    return gather(b, x, Tensor.of(indices.astype(np.int32)), axis)


def _ravel(b: Builder, coordinates: Tensor, count: int, op: RavelIndex) -> Tensor:
    rows = b.reshape(coordinates, (count, len(op.limits)))
    return b.add(op, [rows])


def _positions(b: Builder, coordinates: Tensor, count: int, shape: Shape) -> Tensor:
    return _ravel(b, coordinates, count, RavelIndex(shape, contiguous_strides(shape)))


@lowers(OperationCode.MIRROR_PAD)
def _mirror_pad(b: Builder, call: Call) -> Tensor:
    x = stored_as(b, call.input, call.output)
    # Inner axes have the shortest slices, so they go while the tensor is smallest.
    for axis, indices in reversed(list(enumerate(mirrored_indices(call)))):
        x = take(b, x, indices, axis)
    return x


@lowers(OperationCode.GATHER)
def _gather(b: Builder, call: Call) -> Tensor:
    shared, axis = gather_axes(call)
    x, indices = call.input, call.indices
    if (
        indices.is_constant
        and indices.size == 1
        and 0 <= (index := indices.array.item()) < x.shape[axis]
    ):
        box = with_size(x.shape, axis, 1)  # A slice can join the moves around it.
        return stored_as(b, crop(b, x, [0] * axis + [index], box), call.output)
    return stored_as(b, gather(b, call.input, call.indices, axis, shared), call.output)


@lowers(OperationCode.GATHER_ND)
def _gather_nd(b: Builder, call: Call) -> Tensor:
    *places, depth = call.indices.shape
    if depth == 1 and call.input.size:
        return stored_as(b, gather(b, call.input, call.indices, 0), call.output)
    indexed, rest = call.input.shape[:depth], call.input.shape[depth:]
    slices = b.reshape(call.input, (math.prod(indexed), math.prod(rest)))
    positions = _positions(b, call.indices, math.prod(places), indexed)
    return stored_as(b, gather(b, slices, positions, 0), call.output)


@lowers(OperationCode.EMBEDDING_LOOKUP)
def _embedding_lookup(b: Builder, call: Call) -> Tensor:
    return stored_as(b, gather(b, call.table, call.lookups, 0), call.output)


@lowers(OperationCode.HASHTABLE_LOOKUP)
def _hashtable_lookup(b: Builder, call: Call) -> list[Tensor]:
    rows, hits = b.add_many(Search(), [call.lookups, call.keys])
    stored_zero = 0x80 if b.source.table.element is Element.UINT8 else 0
    found = gather(b, call.table, rows, 0, missing=stored_zero)
    return [stored_as(b, found, call.output), b.retype(hits, b.source.hits.type)]


@lowers(OperationCode.REVERSE_SEQUENCE)
def _reverse_sequence(b: Builder, call: Call) -> Tensor:
    batch, sequence = sequence_axes(call)
    order = [batch, *(axis for axis in range(call.input.rank) if axis != batch)]
    sizes = call.input.shape[batch], call.input.shape[sequence]
    indices = b.add(ReversedPrefixes(), [call.lengths], TensorType(Element.INT32, sizes))
    x = b.transpose(stored_as(b, call.input, call.output), order)
    x = gather(b, x, indices, order.index(sequence), shared=1)
    return b.transpose(x, np.argsort(order).tolist())


@lowers(OperationCode.TOPK_V2)
def _top_k(b: Builder, call: Call) -> list[Tensor]:
    *rows, k = call.output.shape
    size = call.input.shape[-1]
    x = b.reshape(call.input, (math.prod(rows), size))
    ranking = TensorType(Element.INT32, (x.shape[0], k))
    if call.earlier_first:
        indices = b.add(TopK(), [x], ranking)
    else:  # The later of equal elements comes first, so the rows are ranked from their ends.
        from_end = b.add(TopK(), [b.slice(x, [range(x.shape[0]), range(size)[::-1]])], ranking)
        last = Tensor.of(np.array(size - 1, np.int32))
        indices = compose.binary(b, BinaryFunction.SUB, last, from_end)
    return [stored_as(b, gather(b, x, indices, 1, shared=1), call.output), indices]


def _places(whole: Shape, box: Shape) -> Shape:
    """For each axis, the number of indices at which the box can start and still fit."""
    return tuple(size - part + 1 for size, part in zip(whole, box, strict=True))


@lowers(OperationCode.SLICE)
def _slice(b: Builder, call: Call) -> Tensor:
    x = stored_as(b, call.input, call.output)
    box = call.output.shape if x.rank else ()
    if (corner := slice_corner(call)) is not None:
        return crop(b, x, corner, box)
    strides = contiguous_strides(x.shape)
    start = _ravel(b, call.begin, 1, RavelIndex(_places(x.shape, box), strides))
    return b.add(DynamicSlice(strides), [x, start], x.type.with_shape(box))


@lowers(OperationCode.DYNAMIC_SLICE)
def _dynamic_slice(b: Builder, call: Call) -> Tensor:
    x, moving = stored_as(b, call.input, call.output), moving_axes(call)
    strides = contiguous_strides(x.shape)
    ravel = RavelIndex(
        limits=tuple(move.places for move in moving.values()),
        strides=tuple(strides[axis] for axis in moving),
        wraps=tuple(x.shape[axis] for axis in moving) if call.saturates else (),
        saturates=call.saturates,
    )
    start = _ravel(b, take(b, call.begin, np.array(list(moving)), 0), 1, ravel)
    steps = [s * moving[axis].step if axis in moving else s for axis, s in enumerate(strides)]
    return b.add(DynamicSlice(tuple(steps)), [x, start], call.output.type)


@lowers(OperationCode.DYNAMIC_UPDATE_SLICE)
def _update_slice(b: Builder, call: Call) -> Tensor:
    x, update = (stored_as(b, tensor, call.output) for tensor in (call.input, call.update))
    if update.size in (0, x.size):
        return update if update.size else x
    limits = _places(x.shape, update.shape)
    start = _ravel(
        b, call.begin, 1, RavelIndex(limits, contiguous_strides(x.shape), saturates=True)
    )
    return b.add(DynamicUpdateSlice(), [x, update, start])


@lowers(OperationCode.SCATTER)
def _scatter(b: Builder, call: Call) -> Tensor:
    x, updates = (stored_as(b, tensor, call.output) for tensor in (call.input, call.updates))
    if 0 in (x.size, updates.size):
        return x
    axes, box = vector(call, "axes"), scatter_box(call)
    # An update is some rows, each of which spans the last axes that it covers whole.
    rank = 1 + max(a for a, size in enumerate(x.shape) if a in axes or box[a] != size)
    inner, strides = math.prod(x.shape[rank:]), contiguous_strides(x.shape[:rank])
    rows = np.array(strides, np.int64) @ np.indices(box[:rank]).reshape(rank, -1)

    limits, count = tuple(x.shape[axis] for axis in axes), call.indices.size // len(axes)
    ravel = RavelIndex(limits, tuple(strides[axis] for axis in axes), saturates=True)
    corners = b.reshape(_ravel(b, call.indices, count, ravel), (count, 1))
    is_inside = _is_inside(b, b.reshape(call.indices, (count, len(axes))), limits)
    positions = binary(b, BinaryFunction.ADD, corners, Tensor.of(rows))
    positions = compose.select(b, is_inside, positions, Tensor.of(np.array(-1, np.int64)))
    table, updates = (b.reshape(each, (each.size // inner, inner)) for each in (x, updates))
    return b.add(Scatter(), [table, b.reshape(positions, (positions.size,)), updates])


def _is_inside(b: Builder, coordinates: Tensor, limits: Shape) -> Tensor:
    """[N, K] -> [N, 1]"""
    last = Tensor.of(np.array(limits, coordinates.dtype) - 1)
    nearest = binary(b, BinaryFunction.MAXIMUM, coordinates, 0)
    nearest = binary(b, BinaryFunction.MINIMUM, nearest, last)
    each = binary(b, BinaryFunction.EQUAL, coordinates, nearest)
    return each if len(limits) == 1 else compose.reduce(b, ReduceFunction.MIN, each, [1])


@lowers(OperationCode.SCATTER_ND)
def _scatter_nd(b: Builder, call: Call) -> Tensor:
    *places, depth = call.indices.shape
    indexed, rest = call.output.shape[:depth], call.output.shape[depth:]
    count, inner = math.prod(places), math.prod(rest)
    # Sums of stored values start from a stored zero, so uint8 cannot stand in as int8.
    updates = b.convert(call.updates, b.source.updates.type)
    updates = b.reshape(stored_as(b, updates, b.source.output), (count, inner))
    zero = updates.with_value(np.zeros((), updates.dtype))
    zeros = b.broadcast(zero, (math.prod(indexed), inner))
    positions = _positions(b, call.indices, count, indexed)
    return b.add(Scatter(add=True), [zeros, positions, updates])


@lowers(OperationCode.SPARSE_TO_DENSE)
def _sparse_to_dense(b: Builder, call: Call) -> Tensor:
    count = sparse_count(call)
    default = b.reshape(stored_as(b, call.default, call.output), ())
    dense = b.broadcast(default, (call.output.size, 1))
    values = b.reshape(b.broadcast(stored_as(b, call.values, call.output), (count,)), (count, 1))
    positions = _positions(b, call.indices, count, call.output.shape)
    return b.add(Scatter(), [dense, positions, values])


@lowers(OperationCode.ONE_HOT)
def _one_hot(b: Builder, call: Call) -> Tensor:
    shape, axis = call.output.shape, axis_of(call, call.output.rank)
    indices = b.reshape(call.indices, (math.prod(shape[:axis]), 1, math.prod(shape[axis + 1 :])))
    classes = Tensor.of(np.arange(shape[axis], dtype=indices.dtype).reshape(-1, 1))
    on, off = (b.reshape(stored_as(b, value, call.output), ()) for value in (call.on, call.off))
    return compose.select(b, compose.binary(b, BinaryFunction.EQUAL, indices, classes), on, off)


@lowers(OperationCode.WHERE)
def _where(b: Builder, call: Call) -> Sequence[Tensor]:
    return b.add_many(NonZero(), [call.input])

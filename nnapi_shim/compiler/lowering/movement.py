"""Shape operations and data movement.

Stored values pass through unchanged, so each rule first reads its input with the output's scale
and zero point.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from nnapi_shim import ops
from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.graph import ABSENT, Shape, Tensor, with_size
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs.arrangement import grouped_shape, permutation, reversed_axes
from nnapi_shim.ops.defs.blocks import REGROUPINGS
from nnapi_shim.ops.defs.padding import margins
from nnapi_shim.ops.defs.slicing import cuts, split_sizes
from nnapi_shim.ops.defs.stored import axis_of, vector
from nnapi_shim.ops.schema.operand_types import undeclared
from nnapi_shim.primitives.movement import Concat, Pad


def stored_as(b: Builder, x: Tensor, output: Tensor) -> Tensor:
    """The stored values of `x`, with the output's quantisation."""
    return b.retype(x, output.type.with_shape(x.shape))


def crop(b: Builder, x: Tensor, corner: Sequence[int], shape: Shape) -> Tensor:
    starts = itertools.zip_longest(corner, shape, fillvalue=0)
    return b.slice(x, (range(start, start + size) for start, size in starts))


def pad(b: Builder, x: Tensor, pairs: Sequence[tuple[int, int]], fill: Tensor = ABSENT) -> Tensor:
    if not any(map(any, pairs)):
        return x
    before, after = zip(*pairs, strict=True)
    return b.add(Pad(before, after), [x, fill])


def concatenate(b: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    filled = [part for part in parts if part.size] or parts[:1]
    return filled[0] if len(filled) == 1 else b.add(Concat(axis), filled)


@lowers(OperationCode.RESHAPE, OperationCode.SQUEEZE, OperationCode.EXPAND_DIMS)
def _reshape(b: Builder, call: Call) -> Tensor:
    return b.retype(call.input, call.output.type)


@lowers(OperationCode.RANK, OperationCode.SHAPE, OperationCode.BROADCAST_ARGS, OperationCode.RANGE)
def _constant(b: Builder, call: Call) -> Sequence[Tensor]:
    """These read only shapes and parameters, which a plan knows."""
    return ops.evaluate(b.source_node)


@lowers(OperationCode.ZEROS_LIKE)
def _zeros_like(b: Builder, call: Call) -> Tensor:
    stored = undeclared(b.source.output.type).with_shape(())
    zero = b.convert(Tensor(stored, np.zeros((), stored.dtype)), call.output.type)
    return b.broadcast(zero, call.output.shape)


def _element(b: Builder, call: Call) -> Tensor:
    """The slot `value` as one stored element of the output."""
    value = b.reshape(call.value, ())
    if value.type.is_float:
        return b.convert(value, call.output.type)
    if value.dtype == call.output.dtype:
        return stored_as(b, value, call.output)
    # A quantised element comes as an int32, of which Android keeps the low bytes.
    stored = undeclared(b.source.output.type)
    pieces = b.retype(value, stored.with_shape((value.dtype.itemsize // stored.dtype.itemsize,)))
    return b.convert(b.truncate(pieces, ()), call.output.type)


@lowers(OperationCode.FILL)
def _fill(b: Builder, call: Call) -> Tensor:
    return b.broadcast(_element(b, call), call.output.shape)


@lowers(OperationCode.BROADCAST_TO)
def _broadcast_to(b: Builder, call: Call) -> Tensor:
    return b.broadcast(stored_as(b, call.input, call.output), call.output.shape)


@lowers(OperationCode.TRANSPOSE)
def _transpose(b: Builder, call: Call) -> Tensor:
    return b.transpose(stored_as(b, call.input, call.output), permutation(call))


@lowers(OperationCode.TILE)
def _tile(b: Builder, call: Call) -> Tensor:
    x = stored_as(b, call.input, call.output)
    x = b.reshape(x, [n for size in x.shape for n in (1, size)])
    pairs = zip(vector(call, "multiples"), call.input.shape, strict=True)
    return b.broadcast(x, tuple(itertools.chain(*pairs)))


@lowers(OperationCode.REVERSE)
def _reverse(b: Builder, call: Call) -> Tensor:
    axes = reversed_axes(call)
    indices = [range(n)[:: -1 if axis in axes else 1] for axis, n in enumerate(call.input.shape)]
    return b.slice(stored_as(b, call.input, call.output), indices)


@lowers(OperationCode.CHANNEL_SHUFFLE)
def _shuffle(b: Builder, call: Call) -> Tensor:
    axis, shape = grouped_shape(call)
    order = [*range(axis), axis + 1, axis, *range(axis + 2, len(shape))]
    return b.transpose(b.reshape(stored_as(b, call.input, call.output), shape), order)


@lowers(OperationCode.STRIDED_SLICE)
def _strided_slice(b: Builder, call: Call) -> Tensor:
    indices = [cut.indices for cut in cuts(call) if cut.indices is not None]
    return b.slice(stored_as(b, call.input, call.output), indices)


@lowers(OperationCode.SPLIT, OperationCode.SPLIT_V, OperationCode.UNPACK)
def _split(b: Builder, call: Call) -> list[Tensor]:
    axis, sizes = split_sizes(call)
    shape = call.input.shape
    corners = ([0] * axis + [first] for first in itertools.accumulate(sizes, initial=0))
    return [
        stored_as(b, crop(b, call.input, corner, with_size(shape, axis, size)), output)
        for output, size, corner in zip(call.outputs, sizes, corners, strict=False)
    ]


@lowers(OperationCode.CONCATENATION)
def _concatenation(b: Builder, call: Call) -> Tensor:
    parts = [b.convert(part, call.output.type) for part in call.parts]
    return concatenate(b, parts, axis_of(call, call.output.rank))


@lowers(OperationCode.PACK)
def _pack(b: Builder, call: Call) -> Tensor:
    axis = axis_of(call, call.output.rank)
    layer = call.output.type.with_shape(with_size(call.output.shape, axis, 1))
    return concatenate(b, [b.retype(part, layer) for part in call.parts], axis)


@lowers(OperationCode.PAD, OperationCode.PAD_V2)
def _pad(b: Builder, call: Call) -> Tensor:
    x = stored_as(b, call.input, call.output)
    fill = ABSENT if call.operand("value") is None else _element(b, call)
    zero = np.array(x.type.zero_point, x.dtype)
    if fill.is_constant and fill.array.tobytes() == zero.tobytes():
        fill = ABSENT
    return pad(b, x, margins(call, x.rank), fill)


@lowers(*REGROUPINGS)
def _regroup(b: Builder, call: Call) -> Tensor:
    how = REGROUPINGS[call.node.op.code](call)
    x = b.reshape(b.to_nhwc(stored_as(b, call.input, call.output), call.nchw), how.image)
    x = b.transpose(b.reshape(pad(b, x, how.paddings), how.split), how.order)
    x = crop(b, b.reshape(x, how.merged), [first for first, _ in how.crops], how.cropped)
    return b.from_nhwc(x, call.nchw)

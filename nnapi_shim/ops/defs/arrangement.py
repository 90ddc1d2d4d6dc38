"""Operations that reorder, repeat or join elements."""

import math

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Shape, Tensor, with_size
from nnapi_shim.numerics.quantization import real, store
from nnapi_shim.ops.defs.stored import (
    ANY,
    NUMBERS,
    axis_of,
    check_quantized_alike,
    integers,
    mover,
    scalar,
    vector,
)
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import FLOATS, QUANT8, Slot, parameter
from nnapi_shim.ops.schema.table import Op


def permutation(call: Call) -> list[int]:
    rank = call.input.rank
    if call.order is None:
        return list(reversed(range(rank)))
    order = [a + rank if a < 0 and call.extended else a for a in vector(call, "order", rank)]
    call.require(sorted(order) == list(range(rank)), "order", "must name each axis once")
    return order


mover(
    code=OperationCode.TRANSPOSE,
    types=FLOATS + QUANT8,
    inputs=(Slot("input", max_rank=4), integers("order", omittable=True)),
    shape=lambda call: tuple(call.input.shape[axis] for axis in permutation(call)),
    reference=lambda call: call.input.array.transpose(permutation(call)),
)


def _tiled_shape(call: Call) -> Shape:
    multiples = vector(call, "multiples", call.input.rank)
    return tuple(map(math.prod, zip(call.input.shape, multiples, strict=True)))


mover(
    code=OperationCode.TILE,
    types=NUMBERS,
    inputs=(Slot("input"), integers("multiples", minimum=0, extended_omittable=True)),
    shape=_tiled_shape,
    reference=lambda call: np.tile(call.input.array, vector(call, "multiples")),
)


def check_same_ranks(call: Call, tensors: list[Tensor], output_gains: int = 0) -> None:
    """Checks, as far as they are known, that tensors have one rank and the output that or more."""
    ranks = [(tensor, len(tensor.type.dims)) for tensor in tensors if tensor.type.dims]
    if call.output.type.dims and not call.extended:
        ranks.append((call.output, len(call.output.type.dims) - output_gains))
    for tensor, rank in ranks:
        call.require(rank == ranks[0][1], tensor, f"has the wrong rank for {ranks[0][0].type}")


def _check_reverse(call: Call) -> None:
    axes = call.operand("axes")
    assert axes is not None
    call.require(call.extended or axes.type.admits((1,)), axes, "must have the shape [1]")
    check_quantized_alike(call)
    check_same_ranks(call, [call.input])


def reversed_axes(call: Call) -> tuple[int, ...]:
    rank = call.input.rank
    given = vector(call, "axes", None if call.extended else 1)
    axes = {axis + rank if axis < 0 and call.extended else axis for axis in given}
    valid = len(axes) == len(given) and axes <= set(range(rank))
    call.require(valid, "axes", f"must name different axes of a tensor of rank {rank}")
    return tuple(axes)


def _reversed_shape(call: Call) -> Shape:
    reversed_axes(call)
    return tuple(call.input.shape)


mover(
    code=OperationCode.REVERSE,
    types=NUMBERS,
    inputs=(Slot("input"), integers("axes", extended_omittable=True)),
    check=_check_reverse,
    shape=_reversed_shape,
    reference=lambda call: np.flip(call.input.array, reversed_axes(call)),
)


def grouped_shape(call: Call) -> tuple[int, Shape]:
    """CHANNEL_SHUFFLE's axis, and the input's shape with that axis split into groups."""
    shape, axis = call.input.shape, axis_of(call, call.input.rank)
    call.require(shape[axis] % call.groups == 0, "groups", f"must divide {shape[axis]}")
    return axis, with_size(shape, axis, call.groups, shape[axis] // call.groups)


def _shuffled_shape(call: Call) -> Shape:
    grouped_shape(call)
    return tuple(call.input.shape)


def _shuffle(call: Call) -> Array:
    axis, shape = grouped_shape(call)
    return np.swapaxes(call.input.array.reshape(shape), axis, axis + 1)


mover(
    code=OperationCode.CHANNEL_SHUFFLE,
    types=FLOATS + QUANT8,
    inputs=(Slot("input", max_rank=4), parameter("groups", minimum=1), parameter("axis")),
    shape=_shuffled_shape,
    reference=_shuffle,
)


def _joined_shape(call: Call) -> Shape:
    first = call.parts[0].shape
    axis = axis_of(call, len(first), negative=False)
    for part in call.parts:
        fits = part.rank == len(first) and with_size(part.shape, axis) == with_size(first, axis)
        call.require(fits, part, f"must be {list(first)} on every axis but {axis}")
    return with_size(first, axis, sum(part.shape[axis] for part in call.parts))


def _concatenate(call: Call) -> Array:
    """Each part is requantised to the output's scale and zero point."""
    output = call.output.type
    parts = [store(real(p), output) if output.is_quantized else p.array for p in call.parts]
    return np.concatenate(parts, axis_of(call, call.output.rank))


Op(
    code=OperationCode.CONCATENATION,
    types=FLOATS + QUANT8,
    extended_types=tuple(code for code in ANY if code not in FLOATS + QUANT8),
    inputs=(Slot("parts", max_rank=4, repeated=1), parameter("axis")),
    shape=_joined_shape,
    reference=_concatenate,
)


def _check_pack(call: Call) -> None:
    check_quantized_alike(call)
    check_same_ranks(call, call.parts, output_gains=1)


def _packed_shape(call: Call) -> Shape:
    shape = call.parts[0].shape
    for part in call.parts:
        call.require(part.shape == shape, part, f"must have the shape {list(shape)}")
    axis = axis_of(call, len(shape) + 1, negative=False)
    return (*shape[:axis], len(call.parts), *shape[axis:])


mover(
    code=OperationCode.PACK,
    types=NUMBERS,
    inputs=(parameter("axis"), Slot("parts", repeated=1)),
    check=_check_pack,
    shape=_packed_shape,
    reference=lambda call: np.stack([part.array for part in call.parts], scalar(call, "axis")),
)

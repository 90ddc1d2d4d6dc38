"""Operations that add margins."""

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.ops.defs.arrangement import check_same_ranks
from nnapi_shim.ops.defs.shapes import element_scalar
from nnapi_shim.ops.defs.stored import NUMBERS, check_quantized_alike, integers, mover
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import FLOATS, QUANT8, Slot, parameter, same

PADDINGS = integers("paddings", minimum=0, extended_omittable=True)
_REFLECT, _SYMMETRIC = 0, 1


def margins(call: Call, axes: int, name: str = "paddings") -> list[tuple[int, int]]:
    """The padding before and after each axis."""
    pairs = getattr(call, name) or np.zeros((0, 2))
    call.require(np.shape(pairs) == (axes, 2), name, f"must have the shape [{axes}, 2]")
    return [(before, after) for before, after in pairs]


def _padded_shape(call: Call) -> Shape:
    pairs = zip(call.input.shape, margins(call, call.input.rank), strict=True)
    return tuple(size + sum(pair) for size, pair in pairs)


def pad(array: Array, pairs: list[tuple[int, int]], fill: Array | int) -> Array:
    """Unlike `np.pad`, this takes rank 0 and keeps every bit of the fill."""
    sizes = list(zip(array.shape, pairs, strict=True))
    result = np.full([size + sum(pair) for size, pair in sizes], fill, array.dtype)
    result[tuple(slice(before, before + size) for size, (before, _) in sizes)] = array
    return result


def _pad(call: Call) -> Array:
    given = call.operand("value")
    fill = call.output.type.zero_point if given is None else given.array.reshape(())
    return pad(call.input.array, margins(call, call.input.rank), fill)


mover(
    code=OperationCode.PAD,
    types=FLOATS + QUANT8,
    inputs=(Slot("input", max_rank=4), PADDINGS),
    shape=_padded_shape,
    reference=_pad,
)


def _filled_shape(call: Call) -> Shape:
    call.require(call.value.size == 1, "value", "must have one element")
    return _padded_shape(call)


mover(
    code=OperationCode.PAD_V2,
    types=FLOATS + QUANT8,
    inputs=(
        Slot("input", max_rank=4),
        PADDINGS,
        Slot("value", element_scalar, extended_types=same),
    ),
    shape=_filled_shape,
    reference=_pad,
)


def _check_mirror_pad(call: Call) -> None:
    paddings, input = call.operand("paddings"), call.input
    assert paddings is not None
    if paddings.type.dims is not None:
        rank = len(input.type.dims) if input.type.dims else paddings.type.dims[0]
        call.require(paddings.type.admits((rank, 2)), paddings, "must have a pair for each axis")
    check_quantized_alike(call)
    check_same_ranks(call, [input])


def _mirrored_shape(call: Call) -> Shape:
    for size, pair in zip(call.input.shape, margins(call, call.input.rank), strict=True):
        most = max(size - (call.mode == _REFLECT), 0)
        call.require(max(pair) <= most, "paddings", f"may be at most {most} on an axis of {size}")
    return _padded_shape(call)


def mirrored_indices(call: Call) -> list[Array]:
    """For each axis, the input index that each output index reads."""
    pairs = zip(call.input.shape, margins(call, call.input.rank), strict=True)
    if call.mode == _REFLECT:
        return [np.pad(np.arange(size), pair, "reflect") for size, pair in pairs]
    return [np.pad(np.arange(size), pair, "symmetric") for size, pair in pairs]


mover(
    code=OperationCode.MIRROR_PAD,
    types=NUMBERS,
    inputs=(Slot("input"), PADDINGS, parameter("mode", choices=(_REFLECT, _SYMMETRIC))),
    check=_check_mirror_pad,
    shape=_mirrored_shape,
    reference=lambda call: call.input.array[np.ix_(*mirrored_indices(call))],
)

"""Adding, filling and dropping the padding beyond extents."""

import math
from collections.abc import Sequence

from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tile, Tileable
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.graph.extents import Extent, Factor, bound_of
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.indices import Int, Span
from nnapi_shim.plan.steps import Calls, KernelCall, for_each, if_positive, params
from nnapi_shim.primitives.padding import (
    AddPadding,
    DropPadding,
    ExtentValue,
    FillPadding,
    SetExtent,
    Truncate,
)

_CYCLES_PER_BYTE = 1 / 32


def _runs(emit: Emitter, factors: Sequence[Factor], size: int) -> list[tuple[Int, int]]:
    """The fewest axes that have padding only at their ends: their lengths and bounds.

    The last is in bytes.
    """
    axes: list[tuple[Int, int]] = [(1, 1)]
    for factor in (*factors, size):
        if isinstance(factor, Extent):
            axes.append((emit.extents.value(factor), factor.bound))
        else:
            axes[-1] = axes[-1][0] * factor, axes[-1][1] * factor
    return axes


def _copy(emit: Emitter, node: Node[AddPadding] | Node[DropPadding]) -> Tileable:
    (x,), y = node.inputs, node.output
    *outer, (length, bound) = _runs(emit, node.op.factors, x.dtype.itemsize)
    ends, layout = (emit.ref(x), emit.ref(y)), params("nk_copy_rows_params")

    def calls(tile: Tile) -> Calls:
        some = tile.channels.within(Span(0, length))

        def nest(axes: Sequence[tuple[Int, int]], tight: Int, roomy: Int) -> Calls:
            if axes:
                (count, room), *inner = axes
                return for_each(
                    Span(0, count), lambda i: nest(inner, tight * count + i, roomy * room + i)
                )
            offsets = (tight * length, roomy * bound)[
                :: 1 if isinstance(node.op, AddPadding) else -1
            ]
            args = tuple(map(Ref.plus, ends, offsets))
            return [KernelCall("copy_rows", layout, args, Span(0, 1), some)]

        return if_positive(some.size, nest(outer, 0, 0))

    cycles = math.prod(room for _, room in outer) * _CYCLES_PER_BYTE
    return emit.call("copy_rows", layout, ends, 1, bound, cycles)._replace(calls=calls)


def _fill(emit: Emitter, y: Tensor, value: Tensor, factors: Sequence[Factor], at: int) -> Tileable:
    extent, size = factors[at], y.dtype.itemsize
    assert isinstance(extent, Extent)
    rows, length = bound_of(*factors[:at]), bound_of(*factors[at:])
    layout = params("nk_strided_params", element_size=size, rank=1, axes=[(rows, 0, length * size)])
    args = [value, None, None, y]
    work = emit.call("fill_strided", layout, args, rows, length, size * _CYCLES_PER_BYTE / 2)
    padding = Span(emit.extents.value(extent) * (length // extent.bound), length)

    def calls(tile: Tile) -> Calls:
        some = tile.channels.within(padding)
        return if_positive(some.size, work.over(tile.rows, some))

    return work._replace(calls=calls)


@emits(AddPadding)
def _add_padding(emit: Emitter, node: Node[AddPadding]) -> Tileable:
    """Padding between the elements is computed on. Zeros are never slow, as denormals can be."""
    y, factors = node.output, node.op.factors
    zero = Tensor.of(y.dtype.type(0)[...])
    for position, factor in enumerate(factors):
        if position and isinstance(factor, Extent):
            emit.run(_fill(emit, y, zero, factors, position))
    return _copy(emit, node)


@emits(DropPadding)
def _drop_padding(emit: Emitter, node: Node[DropPadding]) -> Tileable:
    return _copy(emit, node)


@emits(Truncate)
def _truncate(emit: Emitter, node: Node[Truncate]) -> None:
    emit.alias(node.output, emit.ref(node.inputs[0]))


@emits(FillPadding)
def _fill_padding(emit: Emitter, node: Node[FillPadding]) -> Tileable:
    return _fill(emit, node.output, node.inputs[1], node.op.factors, node.op.position)


@emits(ExtentValue)
def _extent_value(emit: Emitter, node: Node[ExtentValue]) -> None:
    emit.alias(node.output, emit.extents.ref(node.op.extent))


@emits(SetExtent)
def _set_extent(emit: Emitter, node: Node[SetExtent]) -> Tileable:
    (x,) = node.inputs
    return emit.copy_rows(emit.ref(x), emit.extents.ref(node.op.extent), 1, x.dtype.itemsize)

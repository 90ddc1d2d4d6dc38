"""Attention. kernels_c/attention/params.h describes its kernels."""

import math
from collections.abc import Sequence
from typing import Any

from nnapi_shim._enums import AttentionSize
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.gemm.machine import FAR_BYTES_PER_CYCLE, machine
from nnapi_shim.devices.cpu.tiling import Cost, Grid, Tile, Tileable
from nnapi_shim.graph import Node
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.indices import Share, Span
from nnapi_shim.plan.steps import Calls, KernelCall, params
from nnapi_shim.primitives.attention import Attention
from nnapi_shim.primitives.storage import StridedCopy

_FLOAT_BYTES = 4


def _axes(op: Attention, axes: Sequence[int]) -> dict[str, Any]:
    views = {"q": op.q, "k": op.k, "v": op.v, "output": op.output}
    strides = [
        {name: view.strides[axis] for name, view in views.items()}
        | {"masks": [mask.view.strides[axis] for mask in op.masks]}
        for axis in axes
    ]
    return {"count": len(axes), "sizes": [op.rows[axis] for axis in axes], "strides": strides}


def _matrix(view: StridedCopy, depth: int) -> dict[str, int]:
    return {"depth": depth, "key_stride": view.strides[-2], "depth_stride": view.strides[-1]}


def _share(emit: Emitter, node: Node[Attention], axes: Sequence[int]) -> Share | None:
    """Of the positions on these axes, if the last of them is the output's outermost."""
    op = node.op
    is_outermost = axes and op.rows[axes[-1]] * op.output.strides[axes[-1]] == node.output.size
    if not is_outermost or (share := emit.share(node.output)) is None:
        return None
    return Share(share.of(op.rows[axes[-1]]), op.rows[axes[-1]])


@emits(Attention)
def _attention(emit: Emitter, node: Node[Attention]) -> Tileable:
    op = node.op
    inner_first = range(len(op.rows))[::-1]
    head_axes = [axis for axis in inner_first if op.k.strides[axis] or op.v.strides[axis]]
    row_axes = [axis for axis in inner_first if axis not in head_axes]
    # Rows that share a mask become neighbours, so that a tile of them sees the fewest keys.
    row_axes.sort(key=lambda axis: any(mask.view.strides[axis] for mask in op.masks))
    heads, rows = (math.prod(op.rows[axis] for axis in axes) for axes in (head_axes, row_axes))
    layout = params(
        "nk_attention_params",
        heads=heads,
        rows=rows,
        keys=op.keys,
        head_axes=_axes(op, head_axes),
        row_axes=_axes(op, row_axes),
        k=_matrix(op.k, op.depth),
        v=_matrix(op.v, op.v_depth),
        q_stride=op.q.strides[-1],
        output_stride=op.output.strides[-1],
        mask_count=len(op.masks),
        masks=[(mask.view.strides[-1], mask.fill, mask.fills_where) for mask in op.masks],
        scale=op.scale,
        cap=op.cap,
        beta=op.beta,
    )
    views = zip(node.inputs, (op.q, op.k, op.v, *(mask.view for mask in op.masks)), strict=True)
    inputs = [emit.ref(x).plus(view.offset * x.dtype.itemsize) for x, view in views]
    keys = emit.extents.ref(op.key_extent) if op.key_extent else None
    absent = [None] * (AttentionSize.MAX_MASKS - len(op.masks))
    args = *inputs, *absent, keys, emit.ref(node.output)
    head_share, row_share = (_share(emit, node, axes) for axes in (head_axes, row_axes))

    depths, lanes = op.depth + op.v_depth, machine(emit.isa).lanes
    key_bytes = depths * _FLOAT_BYTES
    reading, multiplying = key_bytes / FAR_BYTES_PER_CYCLE, rows * depths / (2 * lanes)  # Of a key.
    is_short = op.keys <= AttentionSize.BLOCK and 2 * rows > lanes  # Nothing to stream or share.
    if rows <= AttentionSize.FEW_ROWS and not is_short:
        blocks, row_floats = ceil_div(op.keys, AttentionSize.BLOCK), rows * (2 + op.v_depth)
        partials = emit.temporary(blocks * heads * row_floats * _FLOAT_BYTES)
        every = *args, emit.scratch(rows * key_bytes), partials
        cycles = op.keys / blocks * (reading + multiplying)
        emit.run(emit.call("attention_partial_f32", layout, every, blocks * heads, 1, cycles))
        return emit.call(
            "attention_merge_f32", layout, every, heads, 1, blocks * row_floats / lanes
        ).clipped(head_share)

    def calls(tile: Tile) -> Calls:
        every = *args, emit.scratch((AttentionSize.BLOCK + AttentionSize.BAND) * key_bytes)
        return [
            KernelCall("attention_f32", layout, every, tile.rows, Span(tile.image, tile.image + 1))
        ]

    grid = Grid(rows, 1, emit.kernel("attention_f32").tile_rows, batch=heads)
    needed = (
        head_share.of(heads) if head_share else heads,
        row_share.of(rows) if row_share else rows,
    )
    work = Tileable(grid, Cost(op.keys * multiplying, op.keys * reading), calls)
    return work._replace(needed=(*needed, 1)) if head_share or row_share else work

"""The primitives of a backward pass."""

import math
from typing import Any

from nnapi_shim._enums import MapOpcode, ReduceFunction
from nnapi_shim.devices.cpu.emit.program import instructions_of
from nnapi_shim.devices.cpu.emit.selection import STREAMING, Instruction, Operands
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.gemm.machine import FAR_BYTES_PER_CYCLE, machine
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.numerics.rounding import round_up
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.gradients import (
    ClampGradient,
    DepthwiseFilterGradient,
    FilterGradient,
    MaxPoolGradient,
)
from nnapi_shim.primitives.reduction import Reduce

# Sums over pixels are cut into parts by shapes alone, so the thread count changes no byte.
_MAX_PARTS = 16
_MIN_PART_PIXELS = 192
_MAX_PARTIAL_SUMS = 1 << 17  # A larger filter has enough elements to share out.


@instructions_of(ClampGradient)
def _clamp_gradient(operands: Operands, node: Node[ClampGradient]) -> Instruction:
    fields = params("nk_clamp_gradient_params", **node.op.bounds._asdict())
    inputs = list(map(operands.value, node.inputs))
    return Instruction(MapOpcode.CLAMP_GRADIENT, inputs, 4, fields, STREAMING)


def _windows(node: Node[Any]) -> dict[str, Any]:
    """The fields of an `nk_windows`."""
    x, dy = node.inputs[0].shape, node.inputs[-1].shape
    if isinstance(node.op, FilterGradient) and node.op.rows == node.op.columns == Window():
        x = dy = 1, 1, math.prod(x[:3]), x[3]  # One long row is quicker to walk.
    rows, columns = (
        (x[axis], dy[axis], *window[:4])
        for axis, window in ((1, node.op.rows), (2, node.op.columns))
    )
    return {"rows": rows, "columns": columns, "images": x[0], "channels": x[3]}


def _pixels(dy: Tensor) -> int:
    return math.prod(dy.shape[:3])


def _partial_sums(node: Node[Any]) -> tuple[int, Tensor]:
    """The number of parts, a power of two that threads share evenly, and where their sums go."""
    size = node.output.size
    most = min(_MAX_PARTS, _pixels(node.inputs[1]) // _MIN_PART_PIXELS, _MAX_PARTIAL_SUMS // size)
    parts = 1 << max(most.bit_length() - 1, 0)
    return parts, node.output if parts == 1 else node.output.with_shape((1, parts, size))


def _added_up(emit: Emitter, node: Node[Any], sums: Tensor, work: Tileable) -> Tileable | None:
    if sums is node.output:
        return work
    emit.run(work)
    return emit.tileable(Node(Reduce(ReduceFunction.SUM), (sums,), node.outputs))


@emits(FilterGradient)
def _filter_gradient(emit: Emitter, node: Node[FilterGradient]) -> Tileable | None:
    (x, dy), groups, (parts, sums) = node.inputs, node.op.groups, _partial_sums(node)
    outputs, length = dy.shape[3] // groups, math.prod(node.output.shape[1:])
    sizes = {"parts": parts, "groups": groups, "outputs": outputs}
    layout = params("nk_filter_gradient_params", windows=_windows(node), **sizes)
    rows = parts * groups * round_up(outputs, emit.kernel("filter_gradient").tile_rows)
    cycles = _pixels(dy) / parts / (2 * machine(emit.isa).lanes)
    work = emit.call("filter_gradient", layout, [x, dy, sums], rows, length, cycles)
    cost = work.cost._replace(
        per_row_cut=_pixels(dy) * length * 4 / (parts * FAR_BYTES_PER_CYCLE) * (parts == 1),
        per_channel_cut=dy.type.nbytes / FAR_BYTES_PER_CYCLE,
    )
    return _added_up(emit, node, sums, work._replace(cost=cost))


@emits(DepthwiseFilterGradient)
def _depthwise_filter_gradient(emit: Emitter, node: Node[Any]) -> Tileable | None:
    (x, dy), (parts, sums) = node.inputs, _partial_sums(node)
    channels = x.shape[3]
    layout = params("nk_filter_gradient_params", windows=_windows(node), parts=parts)
    cycles = _pixels(dy) / parts * node.output.size / channels / machine(emit.isa).lanes
    work = emit.call("depthwise_filter_gradient", layout, [x, dy, sums], parts, channels, cycles)
    return _added_up(emit, node, sums, work)


@emits(MaxPoolGradient)
def _max_pool_gradient(emit: Emitter, node: Node[MaxPoolGradient]) -> Tileable:
    images, height, width, channels = node.inputs[1].shape
    cycles = height * width * node.op.rows.size * node.op.columns.size * 2 * STREAMING
    layout, args = params("nk_windows", **_windows(node)), [*node.inputs, node.output]
    return emit.call("max_pool_gradient", layout, args, images, channels, cycles)

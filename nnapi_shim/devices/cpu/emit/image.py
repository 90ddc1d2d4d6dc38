"""Pooling and resizing."""

import numpy as np

from nnapi_shim.devices.cpu.emitter import Emitter, emits, suffix
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import Node
from nnapi_shim.numerics.quantization import stored_bounds
from nnapi_shim.numerics.resizing import Sampling, neighbours
from nnapi_shim.numerics.rounding import round_up
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.image import Pool, ResizeBilinear

_CYCLES_PER_TAP = 0.15
_CYCLES_PER_RESIZED_ELEMENT = 0.3
# The two interpolated lines that resizing blends should stay in the first-level cache.
_LINE_ELEMENTS = 2048
_NEIGHBOURS = np.dtype([("before", np.int32), ("after", np.int32), ("weight", np.float32)])


def _sizes(node: Node[Pool] | Node[ResizeBilinear]) -> dict[str, int]:
    _, height, width, channels = node.inputs[0].shape
    _, output_height, output_width, _ = node.output.shape
    return {
        "height": height,
        "width": width,
        "channels": channels,
        "output_height": output_height,
        "output_width": output_width,
        "rounding_bias": 128 if node.op.unsigned else 0,
    }


@emits(Pool)
def _pool(emit: Emitter, node: Node[Pool]) -> Tileable:
    op, (image,), output = node.op, node.inputs, node.output
    low, high = stored_bounds(op.clamp, output.type) if output.type.is_quantized else op.clamp
    rows, columns = (
        (window.size, window.stride, window.before) for window in (op.rows, op.columns)
    )
    layout = params(
        "nk_pool_params", image=_sizes(node), rows=rows, columns=columns, low=low, high=high
    )
    batch, height, width, channels = output.shape
    taps = min(op.rows.size, image.shape[1]) * min(op.columns.size, image.shape[2])
    kernel = f"{op.kind.name.lower()}_pool_{suffix(image)}"
    cycles = width * taps * _CYCLES_PER_TAP
    work = emit.call(kernel, layout, [image, output], batch * height, channels, cycles)
    return work.clipped(emit.share(output))


def _neighbour_table(emit: Emitter, size: int, new_size: int, sampling: Sampling) -> Ref:
    table = np.empty(new_size, _NEIGHBOURS)
    table["before"], table["after"], table["weight"] = neighbours(size, new_size, sampling)
    return emit.constant(table)


@emits(ResizeBilinear)
def _resize(emit: Emitter, node: Node[ResizeBilinear]) -> Tileable:
    (image,), output = node.inputs, node.output
    batch, height, width, channels = output.shape
    name = f"resize_bilinear_{suffix(image)}"
    block_width = min(max(_LINE_ELEMENTS // channels, 1), width)
    line_size = round_up(block_width * channels, 16) + 16
    layout = params(
        "nk_resize_params", image=_sizes(node), block_width=block_width, line_size=line_size
    )
    tables = (
        _neighbour_table(emit, image.shape[axis], output.shape[axis], node.op.sampling)
        for axis in (1, 2)
    )
    args: Args = [image, *tables, emit.scratch(2 * 4 * line_size), output]
    return emit.call(
        name, layout, args, batch * height, width, channels * _CYCLES_PER_RESIZED_ELEMENT
    ).clipped(emit.share(output))

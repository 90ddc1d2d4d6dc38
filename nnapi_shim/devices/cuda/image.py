"""Pooling and resizing as launches. A thread takes a few channels of one pixel."""

import math
from typing import Any

import numpy as np

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import Emitter
from nnapi_shim.devices.cuda.fusion import fuses
from nnapi_shim.devices.cuda.maps import run_width
from nnapi_shim.devices.cuda.source import Value
from nnapi_shim.devices.cuda.thread_groups import MAX_COLUMNS, launch_groups
from nnapi_shim.graph import Node, Shape
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import stored_bounds
from nnapi_shim.numerics.resizing import neighbours
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.image import Pool, Pooling, ResizeBilinear
from nnapi_shim.primitives.reduction import WindowSum


def _images(
    node: Node[Any], access: Access, shapes: tuple[Shape, Shape], unsigned: bool
) -> dict[str, Value]:
    """The macros of `kernels/image.cuh`."""
    (_, height, width, channels), (_, output_height, output_width, _) = shapes
    run = run_width(node.output, channels)
    access.reader("x", node.inputs[0], run)
    access.writer("y", node.output, run)
    return {
        "HEIGHT": height,
        "WIDTH": width,
        "CHANNELS": channels,
        "OUTPUT_HEIGHT": output_height,
        "OUTPUT_WIDTH": output_width,
        "RUN": run,
        "IS_QUANTIZED": node.output.type.is_quantized,
        "ROUNDING_BIAS": 128 * unsigned,
        **access.defines,
    }


def _launch_pool(
    emit: Emitter, node: Node[Any], access: Access, op: Pool, kind: str, shapes: tuple[Shape, Shape]
) -> None:
    y, (_, height, width, channels) = node.output, shapes[0]
    taps = min(op.rows.size, height), min(op.columns.size, width)
    defines = _images(node, access, shapes, op.unsigned) | {
        "KIND": kind,
        "ROWS": (op.rows.size, op.rows.stride, op.rows.before, height),
        "PIXELS": (op.columns.size, op.columns.stride, op.columns.before, width),
        "TAPS_IN_ROW": taps[1],
        "BOUNDS": stored_bounds(op.clamp, y.type) if y.type.is_quantized else op.clamp,
    }
    # However few the channels, the next items read the pixels close by.
    count = y.size // run_width(y, channels)
    launch_groups(emit, "pool", defines, access.arguments, count, math.prod(taps), MAX_COLUMNS)


@fuses(Pool, reads=[0])
def _pool(emit: Emitter, node: Node[Pool], access: Access) -> None:
    shapes = node.inputs[0].shape, node.output.shape
    _launch_pool(emit, node, access, node.op, node.op.kind.name, shapes)


@fuses(WindowSum, reads=[0])
def _window_sum(emit: Emitter, node: Node[WindowSum], access: Access) -> None:
    (rows, length), radius = node.output.shape, node.op.radius
    op = Pool(Pooling.AVERAGE, Window(), Window(2 * radius + 1, before=radius), Clamp())
    _launch_pool(emit, node, access, op, "SUM", ((rows, 1, length, 1),) * 2)


@fuses(ResizeBilinear, reads=[0])
def _resize(emit: Emitter, node: Node[ResizeBilinear], access: Access) -> None:
    (x,), y = node.inputs, node.output
    tables = []
    for axis in (1, 2):
        before, after, weight = neighbours(x.shape[axis], y.shape[axis], node.op.sampling)
        bits = weight.astype(np.float32).view(np.int32)
        tables.append(emit.constant(np.stack([before, after, bits], axis=1)))
    defines = _images(node, access, (x.shape, y.shape), node.op.unsigned)
    emit.each("resize", defines, [*tables, *access.arguments], y.size // run_width(y, y.shape[-1]))

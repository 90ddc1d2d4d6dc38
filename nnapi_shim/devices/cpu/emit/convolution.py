"""Convolutions and dense layers."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from nnapi_shim.devices.cpu import tiling
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.gemm import (
    blocks,
    borders,
    dense,
    direct,
    dynamic_range,
    gemm,
    winograd,
)
from nnapi_shim.devices.cpu.gemm.blocks import Block
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import Layer, Residual, bounds
from nnapi_shim.devices.cpu.gemm.machine import machine
from nnapi_shim.devices.cpu.passes.convolutions import Join, suits_depthwise_kernel
from nnapi_shim.devices.cpu.passes.lone_pixels import DepthwisePixel
from nnapi_shim.devices.cpu.passes.stages import Stage, stages_of
from nnapi_shim.devices.cpu.passes.views import View
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import Node
from nnapi_shim.numerics.quantization import accumulator_scales
from nnapi_shim.numerics.scales import capped_ratio
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import (
    Conv,
    DepthwiseConv,
    TransposedConv,
    TransposedDepthwiseConv,
)


def _layer(emit: Emitter, stage: Stage) -> Layer:
    layer = Layer.of(emit, stage.node)._replace(activation=stage.activation)
    if stage.slopes is not None:
        layer = layer._replace(scales=stage.slopes.array.ravel())
    if stage.addition is None:
        return layer
    result, (residual, output, clamp) = stage.node.output, stage.addition
    pixels = result.shape[:-1]
    image = Image.of(emit, residual, (*pixels, residual.size // math.prod(pixels)))
    terms = (result, residual) if output.is_quantized else ()
    scales = (capped_ratio(term.type.scale / output.scale) for term in terms)
    return layer._replace(residual=Residual(image, bounds(clamp, output), *scales))


def _conv_work(emit: Emitter, layer: Layer, source: Image, target: Image) -> Tileable:
    """Threads and bands share out rows, so a long image is made a tall one where it can be."""
    if layer.is_pointwise:
        layer = layer.viewing_residual(Image.as_matrix)
        return dense.work(emit, layer, source.as_matrix(), target.as_matrix())
    if source.height == target.height == 1:
        source, target = source.transposed(), target.transposed()
        layer = layer.transposed().viewing_residual(Image.transposed)
    whole = partial(direct.work, emit, source, [(layer, target)])
    return borders.work(emit, layer, source, target) or whole()


def _as_groups(depthwise: Layer, groups: int) -> Layer:
    outputs = depthwise.outputs // groups
    strides = depthwise.strides._replace(group_stride=outputs)
    return depthwise._replace(groups=groups, outputs=outputs, strides=strides)


def _alone_work(
    emit: Emitter, node: Node[Any], layer: Layer, source: Image, target: Image
) -> Tileable:
    weights = node.inputs[1]
    if isinstance(node.op, DepthwiseConv):
        return _conv_work(emit, _as_groups(layer, source.channels), source, target)
    costs = {"direct": target.pixel_count * gemm.pixel_cycles(layer, machine(emit.isa))}
    if winograd.applies(emit, layer, weights):
        costs["winograd"] = winograd.cycles(emit, layer, target)
    if narrow := dynamic_range.in_bytes(node, layer):
        costs["bytes"] = dynamic_range.cycles(emit, narrow, source, target)
    method = min(costs, key=costs.__getitem__)
    if "winograd" in costs:  # To a schedule, products of bytes are direct too.
        usual = "winograd" if method == "winograd" else "direct"
        if emit.choose("convolution", ["direct", "winograd"], usual) == "winograd":
            return winograd.work(emit, layer, weights, source, target)
    if narrow and method == "bytes":  # Each pixel of a pointwise layer has its own scale.
        layer = narrow if narrow.is_pointwise else dynamic_range.quantizing(emit, narrow, source)
    return _conv_work(emit, layer, source, target)


def _cycles(emit: Emitter, block: Block) -> float:
    work = blocks.work(emit, block)
    return tiling.choose_cut(work.grid, work.cost, emit.threads).cycles


def _fused_work(emit: Emitter, block: Block, middle: Node[Any]) -> Tileable:
    """The layers around a depthwise one run with it or apart. Each way gives the same bytes."""
    apart = partial(Image.of, emit)
    ways = {"bands": block}  # By name: the layers that stay together.
    if block.head is not None and block.tail is not None:
        ways["projection_apart"] = block._replace(tail=None, target=apart(middle.output))
    if block.head is not None or block.tail is not None:
        ways["separate"] = block._replace(
            head=None,
            tail=None,
            source=block.source if block.head is None else apart(middle.inputs[0]),
            target=block.target if block.tail is None else apart(middle.output),
        )
    usual = "bands"
    if block.tail is not None:
        # Without its tail a block can be cut by channels, which suits wide layers on small images.
        front = "separate" if block.head is None else "projection_apart"
        back_cycles = direct.separate_cycles(emit, block.tail, ways[front].target, block.target)
        if _cycles(emit, ways[front]) + back_cycles < _cycles(emit, block):
            usual = front

    kept = ways[emit.choose("fusion", list(ways), usual)]
    if block.head is not None and kept.head is None:
        emit.run(_conv_work(emit, block.head, block.source, kept.source))
    if block.tail is None or kept.tail is not None:
        return blocks.work(emit, kept)
    emit.run(blocks.work(emit, kept))
    return _conv_work(emit, block.tail, kept.target, block.target)


def _stages_work(emit: Emitter, stages: Sequence[Stage], source: Image, target: Image) -> Tileable:
    nodes = [stage.node for stage in stages]
    layers = [_layer(emit, stage) for stage in stages]
    middle = next((i for i, each in enumerate(nodes) if suits_depthwise_kernel(each)), None)
    if middle is None:
        return _alone_work(emit, nodes[0], layers[0], source, target)
    head = layers[0] if middle > 0 else None
    tail = layers[-1] if middle < len(layers) - 1 else None
    _, height, width, _ = nodes[middle].inputs[0].shape
    block = Block(head, layers[middle], tail, source, (height, width), target)
    return _fused_work(emit, block, nodes[middle])


def _reached(window: Window, outputs: int) -> list[int]:
    """The phases, or outputs modulo the stride, that have taps."""
    phases = {(tap - window.before) % window.stride for tap in range(window.size)}
    return sorted(phase for phase in phases if phase < outputs)


def _phase(window: Window, phase: int, inputs: int, outputs: int) -> tuple[Window, int, range]:
    """The convolution that gives every stride-th output from `phase`, its first tap, and those.

    Its taps run backwards through the transposed convolution's, a stride apart.
    """
    shift, lowest = divmod(phase + window.before, window.stride)
    size = len(range(lowest, window.size, window.stride))
    own = range(phase, outputs, window.stride)
    plain = Window(size, before=size - 1 - shift, after=max(len(own) + shift - inputs, 0))
    return plain, lowest + (size - 1) * window.stride, own


def _phases(layer: Layer, source: Image, target: Image) -> Iterator[tuple[Layer, Image]]:
    """A transposed layer as plain ones, each with the pixels that it writes."""
    down, across, strides = layer.rows.stride, layer.columns.stride, layer.strides
    ys, xs = _reached(layer.rows, target.height), _reached(layer.columns, target.width)
    for y, x in itertools.product(ys, xs):
        rows, row, own_rows = _phase(layer.rows, y, source.height, target.height)
        columns, column, own_columns = _phase(layer.columns, x, source.width, target.width)
        taps = strides.from_tap(row, column)._replace(
            row_stride=-down * strides.row_stride,
            column_stride=-across * strides.column_stride,
        )
        view = partial(Image.every, rows=own_rows, columns=own_columns)
        plain = layer._replace(rows=rows, columns=columns, strides=taps)
        yield plain.viewing_residual(view), view(target)


def _transposed_work(emit: Emitter, layer: Layer, source: Image, target: Image) -> Tileable | None:
    if any(window.stride > window.size for window in (layer.rows, layer.columns)):
        tapless = layer._replace(rows=Window(0), columns=Window(0))  # Some outputs are only a bias.
        nothing = source._replace(batch=1, height=0, width=0)
        emit.run(direct.work(emit, nothing, [(tapless, target.as_matrix())]))
    phases = list(_phases(layer, source, target))
    # A band of a phase is scattered over the target.
    return direct.work(emit, source, phases)._replace(written=None) if phases else None


def _work_into(emit: Emitter, stages: Sequence[Stage], target: Image) -> Tileable | None:
    first = stages[0].node
    source = Image.of(emit, first.inputs[0])
    if isinstance(first.op, TransposedConv):
        return _transposed_work(emit, Layer.of(emit, first), source, target)
    if isinstance(first.op, TransposedDepthwiseConv):
        size = source.height, source.width
        phases = _phases(_layer(emit, stages[0]), source, target)
        emit.run(*(blocks.work(emit, Block(None, x, None, source, size, to)) for x, to in phases))
        return None
    return _stages_work(emit, stages, source, target)


def convolution_work(emit: Emitter, stages: Sequence[Stage]) -> Tileable | None:
    last = stages[-1]
    return _work_into(emit, stages, Image.of(emit, last.result, last.node.output.shape))


@emits(Conv, DepthwiseConv, TransposedConv, TransposedDepthwiseConv)
def convolve(emit: Emitter, node: Node[Any]) -> Tileable | None:
    return convolution_work(emit, [Stage(node, node.output)])


@emits(DepthwisePixel)
def _depthwise_pixel(emit: Emitter, node: Node[DepthwisePixel]) -> Tileable:
    (image, weights, _), y = node.inputs, node.output
    images, channels, (low, high) = y.shape[0], y.shape[3], bounds(node.op.clamp, y.type)
    taps = weights.size // channels
    layout = params(
        "nk_depthwise_pixel_params",
        taps=taps,
        channels=channels,
        input_zero_point=image.type.zero_point,
        zero_point=y.type.zero_point,
        low=low,
        high=high,
    )
    scales = np.resize(accumulator_scales(image.type, weights.type, y.type), channels)
    args: Args = [*node.inputs, emit.constant(scales), y]
    cycles = 2 * taps / machine(emit.isa).lanes
    work = emit.call("depthwise_pixel_i8", layout, args, images, channels, cycles)
    return work.clipped(emit.share(y))


@emits(View)
def _view(emit: Emitter, node: Node[View]) -> None:
    emit.view(node.output, node.inputs[0], node.op.channel)


@emits(Join)
def _join(emit: Emitter, node: Node[Join]) -> None:
    whole, size = Image.of(emit, node.output), node.output.dtype.itemsize
    writers = {writer.output: stages_of(writer)[0] for writer in node.op.prologue}
    place, pixels = whole.ref, whole.as_matrix().height
    for part in node.op.inner_nodes()[-1].inputs:
        channels = part.shape[-1]
        if part in writers:
            emit.run(_work_into(emit, writers[part], whole._replace(ref=place, channels=channels)))
        else:
            source = Image.of(emit, part)
            strides = source.pixel_stride, whole.pixel_stride
            emit.run(emit.copy_rows(source.ref, place, pixels, channels * size, strides))
        place = place.plus(channels * size)

"""Convolutions and dense layers."""

import itertools
import math
from typing import Any

from nnapi_shim._enums import Format
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.gemm import dense_rows, winograd
from nnapi_shim.devices.cpu.gemm.batches import Images, in_laps
from nnapi_shim.devices.cpu.gemm.blocks import Block, choose_cut, run_block
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import Layer, Residual, bounds
from nnapi_shim.devices.cpu.gemm.tiling import run_gemms, separate_cycles
from nnapi_shim.devices.cpu.passes.fusions import (
    Chain,
    Join,
    Link,
    chain_of,
    fused_nodes,
    suits_depthwise_kernel,
)
from nnapi_shim.devices.cpu.passes.views import View
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.numerics.scales import finite_float32
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import Conv, DepthwiseConv, TransposedConv


def _layer(emit: Emitter, link: Link) -> Layer:
    layer = Layer.of(emit, link.node)._replace(activation=link.activation)
    if link.slopes is not None:
        layer = layer._replace(scales=link.slopes.array.ravel())
    if link.addition is None:
        return layer
    result, (residual, output, clamp) = link.node.output, link.addition
    pixels = result.shape[:3]
    image = Image.of(emit, residual, (*pixels, residual.size // math.prod(pixels)))
    terms = (result, residual) if output.is_quantized else ()
    scales = (finite_float32(term.type.scale / output.scale) for term in terms)
    return layer._replace(residual=Residual(image, bounds(clamp, output), *scales))


def _run_conv(emit: Emitter, layer: Layer, source: Image, target: Image) -> None:
    """Threads and bands share out rows, so a long image is made a tall one where it can be."""
    if layer.rows == layer.columns == Window():
        source, target = source.as_matrix(), target.as_matrix()
        layer = layer.viewing_residual(Image.as_matrix)
        gapless = all(x.pixel_stride == x.channels for x in (source, target))
        if (
            gapless
            and target.format == Format.INT8
            and dense_rows.suits(emit, layer, target.height)
        ):
            dense_rows.run_i8(emit, layer, source, target)
            return
    elif source.height == target.height == 1:
        source, target = source.transposed(), target.transposed()
        layer = layer.transposed().viewing_residual(Image.transposed)
    run_gemms(emit, source, [(layer, target)])


def _as_groups(depthwise: Layer, groups: int) -> Layer:
    outputs = depthwise.outputs // groups
    strides = depthwise.strides._replace(group_stride=outputs)
    return depthwise._replace(groups=groups, outputs=outputs, strides=strides)


def _takes_winograd(emit: Emitter, layer: Layer, weights: Tensor, target: Image) -> bool:
    if not winograd.applies(emit, layer, weights):
        return False
    usual = "winograd" if winograd.pays(emit, layer, target) else "direct"
    return emit.choose("convolution", ("direct", "winograd"), usual) == "winograd"


def _run_alone(emit: Emitter, node: Node[Any], layer: Layer, source: Image, target: Image) -> None:
    weights = node.inputs[1]
    if isinstance(node.op, DepthwiseConv):
        _run_conv(emit, _as_groups(layer, source.channels), source, target)
    elif weights.is_constant and _takes_winograd(emit, layer, weights, target):
        winograd.run(emit, layer, weights, source, target)
    else:
        _run_conv(emit, layer, source, target)


def _run_fused(emit: Emitter, block: Block, middle: Node[Any]) -> None:
    """Runs the layers around a depthwise one with it or apart. Each way gives the same bytes."""

    def apart(tensor: Tensor) -> Image:
        return Image.of(emit, tensor)._replace(batch=block.target.batch)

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
    cuts, usual = {"bands": choose_cut(emit, block)}, "bands"
    if block.tail is not None:
        # Without its tail a block can be cut by channels, which suits wide layers on small images.
        front = "separate" if block.head is None else "projection_apart"
        cuts[front] = choose_cut(emit, ways[front])
        back_cycles = separate_cycles(emit, block.tail, ways[front].target, block.target)
        if cuts[front].grid.cycles + back_cycles < cuts["bands"].grid.cycles:
            usual = front

    way = emit.choose("fusion", list(ways), usual)
    kept = ways[way]
    if block.head is not None and kept.head is None:
        _run_conv(emit, block.head, block.source, kept.source)
    run_block(emit, kept, cuts.get(way) or choose_cut(emit, kept))
    if block.tail is not None and kept.tail is None:
        _run_conv(emit, block.tail, kept.target, block.target)


def _run_chain(emit: Emitter, chain: Chain, images: Images, source: Image, target: Image) -> None:
    nodes = [link.node for link in chain.links]
    layers = [_layer(emit, link).viewing_residual(images.of) for link in chain.links]
    middle = next((i for i, each in enumerate(nodes) if suits_depthwise_kernel(each)), None)
    if middle is None:
        _run_alone(emit, nodes[0], layers[0], source, target)
        return
    head = layers[0] if middle > 0 else None
    tail = layers[-1] if middle < len(layers) - 1 else None
    _, height, width, _ = nodes[middle].inputs[0].shape
    block = Block(head, layers[middle], tail, source, (height, width), target)
    _run_fused(emit, block, nodes[middle])


def _reached(window: Window, outputs: int) -> list[int]:
    """The phases, or outputs modulo the stride, that have taps."""
    phases = {(tap - window.before) % window.stride for tap in range(window.size)}
    return sorted(phase for phase in phases if phase < outputs)


def _phase(window: Window, phase: int) -> tuple[Window, int]:
    """The convolution that gives every stride-th output from `phase`, and its first tap.

    Its taps run backwards through the transposed convolution's, a stride apart.
    """
    shift, lowest = divmod(phase + window.before, window.stride)
    size = len(range(lowest, window.size, window.stride))
    return Window(size, before=size - 1 - shift), lowest + (size - 1) * window.stride


def _run_transposed(emit: Emitter, layer: Layer, source: Image, target: Image) -> None:
    down, across, strides = layer.rows.stride, layer.columns.stride, layer.strides
    phases = []
    if down > layer.rows.size or across > layer.columns.size:  # Some outputs are only a bias.
        tapless = layer._replace(rows=Window(0), columns=Window(0))
        nothing = source._replace(batch=1, height=0, width=0)
        run_gemms(emit, nothing, [(tapless, target.as_matrix())])
    ys, xs = _reached(layer.rows, target.height), _reached(layer.columns, target.width)
    for y, x in itertools.product(ys, xs):
        (rows, row), (columns, column) = _phase(layer.rows, y), _phase(layer.columns, x)
        taps = strides.from_tap(row, column)._replace(
            row_stride=-down * strides.row_stride,
            column_stride=-across * strides.column_stride,
        )
        view = target.every(range(y, target.height, down), range(x, target.width, across))
        phases.append((layer._replace(rows=rows, columns=columns, strides=taps), view))
    if phases:
        run_gemms(emit, source, phases)


def _write(emit: Emitter, node: Node[Any], target: Image) -> None:
    chain, source = chain_of(node), Image.of(emit, node.inputs[0])
    for images in in_laps(emit, source.batch):
        if chain is None:
            _run_transposed(emit, Layer.of(emit, node), images.of(source), images.of(target))
        else:
            _run_chain(emit, chain, images, images.of(source), images.of(target))


@emits(Conv, DepthwiseConv, TransposedConv, Chain)
def _convolve(emit: Emitter, node: Node[Any]) -> None:
    _write(emit, node, Image.of(emit, node.output, fused_nodes(node)[-1].output.shape))


@emits(View)
def _view(emit: Emitter, node: Node[View]) -> None:
    emit.view(node.output, node.inputs[0], node.op.channel)


@emits(Join)
def _join(emit: Emitter, node: Node[Join]) -> None:
    whole, size = Image.of(emit, node.output), node.output.dtype.itemsize
    writers = {writer.output: writer for writer in node.op.writers}
    place, pixels = whole.ref, whole.as_matrix().height
    for part in node.op.parts:
        channels = part.shape[-1]
        if part in writers:
            _write(emit, writers[part], whole._replace(ref=place, channels=channels))
        else:
            source = Image.of(emit, part)
            strides = {"input_stride": source.pixel_stride, "output_stride": whole.pixel_stride}
            layout = params("nk_copy_rows_params", **strides)
            emit.run("copy_rows", layout, [source.ref, place], pixels, channels * size, 1 / 16)
        place = place.plus(channels * size)

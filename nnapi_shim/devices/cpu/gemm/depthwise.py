"""Calls of the depthwise kernel."""

from nnapi_shim.devices.cpu.emitter import Emitter, suffix
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import Machine, machine
from nnapi_shim.plan.indices import Int, Span
from nnapi_shim.plan.steps import KernelCall, params


def pixel_cycles(layer: Layer, m: Machine) -> float:
    return m.vectors(layer.outputs) * layer.taps * 0.7 + layer.finishing_cycles(m)


def call(
    emit: Emitter,
    layer: Layer,
    source: Image,
    target: Image,
    image: Int,
    rows: Span,
    channels: Span,
) -> KernelCall:
    """The source is float32 or centred, and has room for whole vectors of channels."""
    lanes = machine(emit.isa).lanes
    layout = params(
        "nk_depthwise_params",
        height=source.height,
        width=source.width,
        output_width=target.width,
        rows=tuple(layer.rows),
        columns=tuple(layer.columns),
        input_strides=source.strides,
        ring_rows=source.period or max(source.height, 1),
        epilogue=layer.epilogue(target),
    )
    args = (
        source.origin(image, 0, channels.start),
        layer.pack(emit, f"pack_depthwise_{suffix(layer.weights)}", lanes, 4 + 4 * layer.taps),
        layer.scale_table(emit),
        layer.residual_origin(image),
        target.origin(image, rows.start),
    )
    if target.period:  # It has room for whole vectors too.
        channels = channels.in_units(lanes).times(lanes)
    return KernelCall("depthwise", layout, args, rows, channels)

"""Calls of the depthwise kernel."""

from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.gemm.machine import Machine, machine
from nnapi_shim.plan.steps import KernelCall, params


def pixel_cycles(layer: Layer, m: Machine) -> float:
    return m.vectors(layer.outputs) * layer.taps * 0.7 + layer.finishing_cycles(m)


class Depthwise:
    """The source is float32 or centred, and has room for whole vectors of channels."""

    def __init__(self, emit: Emitter, layer: Layer, source: Image, target: Image) -> None:
        self._machine = machine(emit.isa)
        self._layer, self._source, self._target = layer, source, target
        packed = layer.pack(
            emit, f"pack_depthwise_{layer.element}", self._machine.lanes, 4 + 4 * layer.taps
        )
        self._constants = packed, layer.scale_table(emit)
        self._params = params(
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

    def call(self, image: int, rows: range, channels: range) -> KernelCall:
        if self._target.period:  # It has room for whole vectors too.
            channels = range(channels.start, self._machine.padded(channels.stop))
        args = (
            self._source.origin(image, 0, channels.start),
            *self._constants,
            self._layer.residual_origin(image),
            self._target.origin(image, rows.start),
        )
        return KernelCall("depthwise", self._params, args, rows, channels)

"""A matrix product between two references, for the layers that are built around one."""

from dataclasses import replace

from nnapi_shim._enums import Format
from nnapi_shim.devices.cpu.elementwise import suffix
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.filters import gemm
from nnapi_shim.devices.cpu.filters.images import Image
from nnapi_shim.devices.cpu.filters.layers import FilterStrides, Layer, Residual
from nnapi_shim.devices.cpu.filters.machine import ceil_div, machine
from nnapi_shim.devices.cpu.filters.tiling import run_gemms
from nnapi_shim.devices.steps import KernelCall, Ref
from nnapi_shim.graph import Tensor


class Dense:
    """`source [rows, inputs] @ weights [outputs, inputs].T + bias`, packed once, on creation.

    Float32 gives float32. Int8 gives the exact int32 sums, with both zero points taken off.
    Strides, between the rows of the source and of the target, are in bytes.
    """

    def __init__(
        self,
        emit: Emitter,
        weights: Tensor,
        bias: Tensor | None = None,
        input_zero_point: int = 0,
        rows: int = 1,
    ) -> None:
        """Any number of rows may follow, but it is quickest with about this many."""
        outputs, inputs = weights.shape
        self._emit = emit
        self._layer = Layer(
            weights=emit.ref(weights),
            bias=emit.refs([bias])[0],
            strides=FilterStrides(0, inputs, 0, 0, 1),
            inputs=inputs,
            outputs=outputs,
            element=suffix(weights),
            input_zero_point=input_zero_point,
            zero_point=weights.type.zero_point,
        )
        self._packed = gemm.pack(emit, self._layer, rows)
        self.panel = machine(emit.isa).panel

    def run(
        self,
        source: Ref,
        target: Ref,
        rows: int,
        *,
        strides: tuple[int, int] | None = None,
        addend: Ref | None = None,
    ) -> None:
        """A step. A float32 `addend` is laid out as the target, and may be the target."""
        layer, inputs, outputs = self._operands(source, target, rows, strides, addend)
        run_gemms(self._emit, inputs, [(layer, outputs)], packed=self._packed)

    def calls(
        self,
        source: Ref,
        target: Ref,
        rows: int,
        columns: range,
        *,
        strides: tuple[int, int] | None = None,
        addend: Ref | None = None,
    ) -> list[KernelCall]:
        """Some columns of what `run` computes, cut at multiples of `panel`, for a caller's tile."""
        layer, inputs, outputs = self._operands(source, target, rows, strides, addend)
        product = gemm.Gemm(self._emit, layer, inputs, outputs, rows, packed=self._packed)
        panels = range(columns.start // self.panel, ceil_div(columns.stop, self.panel))
        return product.calls(0, range(rows), panels)

    def _operands(
        self,
        source: Ref,
        target: Ref,
        rows: int,
        strides: tuple[int, int] | None,
        addend: Ref | None,
    ) -> tuple[Layer, Image, Image]:
        layer = self._layer
        reads, writes = (Format.INT8, Format.INT32) if layer.quantized else (Format.FLOAT32,) * 2
        before, after = strides or (layer.inputs * (1 if layer.quantized else 4), layer.outputs * 4)
        inputs = Image(source, reads, layer.input_zero_point, rows, 1, layer.inputs, before, before)
        outputs = Image(target, writes, 0, rows, 1, layer.outputs, after, after)
        if addend is not None:
            layer = replace(layer, residual=Residual(outputs._replace(ref=addend)))
        return layer, inputs, outputs

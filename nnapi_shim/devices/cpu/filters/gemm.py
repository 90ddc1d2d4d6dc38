"""Calls of the GEMM kernels, which apply any filter but a depthwise one."""

from dataclasses import replace
from typing import NamedTuple

from nnapi_shim._enums import Format
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.filters.images import Image, Staging, in_scratch, pixels
from nnapi_shim.devices.cpu.filters.layers import Layer
from nnapi_shim.devices.cpu.filters.machine import Machine, ceil_div, machine, round_up
from nnapi_shim.devices.steps import KernelCall, Ref, params
from nnapi_shim.graph.canonical import Window

# A filter this small stays in the first-level cache, so the output is best written in order.
_SMALL_FILTER = 16 << 10
# The inputs that an AMX instruction takes, and the pixels of a block of them.
_AMX_STEP, _AMX_BLOCK = 64, 32


class Packed(NamedTuple):
    ref: Ref
    lines: int
    image_stride: int = 0  # If each image has a filter of its own.


def reach(window: Window, outputs: int) -> int:
    """The inputs, padding included, that this many neighbouring outputs read."""
    return (outputs - 1) * window.stride + max(window.span, 1)


def _words(layer: Layer, m: Machine) -> int:
    return ceil_div(layer.taps * layer.inputs, m.depth if layer.quantized else 1)


def filter_size(layer: Layer, m: Machine) -> int:
    """Roughly the bytes of the packed filter."""
    return 4 * layer.channels * _words(layer, m)


def pixel_cycles(layer: Layer, m: Machine) -> float:
    products = layer.groups * m.vectors(layer.outputs) * _words(layer, m)
    return products / (8 if _suits_amx(layer, m) else 2) + layer.finishing_cycles(m)


def pack(emit: Emitter, layer: Layer, run_columns: int = 1, step: int = 1) -> Packed:
    """A panel has a line of biases, and a multiple of `step` lines of weights."""
    m = machine(emit.isa)
    run = ceil_div(run_columns * layer.inputs, m.depth if layer.quantized else 1)
    lines = 1 + round_up(layer.taps // run_columns * run, step)
    return Packed(layer.pack(emit, "gemm", m.panel, lines, run_columns), lines)


def _suits_amx(layer: Layer, m: Machine) -> bool:
    return m.amx and layer.scales is not None and layer.taps * layer.inputs >= _AMX_STEP // 2


def _skip_unread(window: Window, size: int) -> tuple[Window, range]:
    """The inputs that a window reads, and the window over those alone."""
    start = min(max(-window.before, 0), size)
    step = window.stride if window.size == 1 and window.before <= 0 else 1
    rest = window._replace(before=max(window.before, 0), stride=window.stride // step)
    return rest, range(start, size, step)


class Gemm:
    """Applies a layer to at most `band` rows of the target at a time."""

    def __init__(
        self,
        emit: Emitter,
        layer: Layer,
        source: Image,
        target: Image,
        band: int,
        *,
        packed: Packed | None = None,
    ) -> None:
        m = self._machine = machine(emit.isa)
        rows, ys = _skip_unread(layer.rows, source.height)
        columns, xs = _skip_unread(layer.columns, source.width)
        source = source.every(ys, xs)
        self._layer = layer = replace(layer, rows=rows, columns=columns)

        height, width = reach(rows, target.height), reach(columns, target.width)
        padded = rows.before or columns.before or height > source.height or width > source.width
        self._staging = None
        if padded or source.format == Format.INT8:
            format = Format.OPERAND if layer.quantized else Format.FLOAT32
            shape = height, width, source.channels
            staged = in_scratch(emit, format, source.zero_point, shape, reach(rows, band))
            self._staging = Staging(source, staged, rows.before, columns.before)
            source = staged
        self._source, self._target = source, target

        input_size = layer.inputs * m.element_size(source.format)
        joined = columns.dilation == 1 and source.pixel_stride == input_size
        run_columns = max(columns.size, 1) if joined else 1
        row_step, pixel_step = source.row_stride * rows.stride, source.pixel_stride * columns.stride
        output_size = layer.outputs * m.element_size(target.format)
        self._kernel = "gemm_i8" if layer.quantized else "gemm_f32"
        self._scratch: tuple[Ref, ...] = ()
        strip = 48 if filter_size(layer, m) <= _SMALL_FILTER else 96
        if packed is None and _suits_amx(layer, m) and band * target.width > _AMX_BLOCK // 4:
            self._kernel, strip = "gemm_i8_amx", 4 * _AMX_BLOCK
            packed = pack(emit, layer, run_columns, _AMX_STEP // 4)
            self._scratch = (emit.scratch(strip * (4 * packed.lines + 2 * _AMX_STEP)),)
        self._packed = packed or pack(emit, layer, run_columns)
        self._scales = layer.scale_table(emit)
        self._params = params(
            "nk_gemm_params",
            width=target.width,
            # Scratch has room for whole vectors, which spares the epilogue a partial one.
            outputs=m.padded(layer.outputs)
            if target.period or target.group_stride
            else layer.outputs,
            lines=self._packed.lines,
            run_rows=rows.size if layer.inputs else 0,
            run_columns=columns.size // run_columns,
            run_length=layer.inputs * run_columns,
            input_strides=(row_step, pixel_step),
            run_strides=(source.row_stride * rows.dilation, source.pixel_stride * columns.dilation),
            input_group_stride=source.group_stride or input_size,
            output_group_stride=target.group_stride or output_size,
            filter_zero_point=layer.zero_point,
            strip=strip,
            epilogue=layer.epilogue(target),
        )

    def calls(self, image: int, rows: range, panels: range) -> list[KernelCall]:
        window = self._layer.rows
        top = rows.start * window.stride
        args = (
            self._source.origin(image, top),
            self._packed.ref.plus(image * self._packed.image_stride),
            self._scales,
            self._layer.residual_origin(image),
            self._target.origin(image, rows.start, panels.start * self._machine.panel),
            *self._scratch,
        )
        call = KernelCall(
            self._kernel, self._params, args, pixels(rows, self._target.width), panels
        )
        if self._staging is None:
            return [call]
        return [self._staging.call(image, range(top, top + reach(window, len(rows)))), call]
